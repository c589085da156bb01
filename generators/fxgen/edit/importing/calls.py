"""The rule for imported calls.

There is one rule for each operator's name, such as `mm#call`. It reads the call from the step that it replays, so it
serves every program that has the operator, whichever process built or stored it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, filterfalse
from typing import NamedTuple

from fxgen.edit.importing.arguments import TENSOR, alternatives, arguments_of, with_arguments
from fxgen.edit.importing.mending import mended
from fxgen.edit.importing.outcomes import Outcome, outcome_of
from fxgen.edit.importing.validity import is_invalid
from fxgen.grow.builder import SIMPLEST, Builder, Misfit, Value
from fxgen.grow.settings import Rule, Settings
from fxgen.program.expressions import Operation, Ref, Spelling, mapped, walk
from fxgen.program.program import Program
from fxgen.program.records import UNAPPLIED, Effects, Leaf, Step, Type
from fxgen.program.sizes import concrete, is_static

SUFFIX = "#call"
ANY_CALL = f"other{SUFFIX}"  # for a program that is built after the settings, and has an operator that they lack
_MOST_SAMPLES = 8
_FRESH_REDRAW = 0.15  # how often an argument of a sample changes when it is put in another program
_ALWAYS_DENSE = ("contiguous", "contiguous_format")


class _Sample(NamedTuple):
    """A call that is known to run, with a leaf for each place where it has an operand."""

    operation: Operation
    operands: tuple[Leaf, ...]


def _references(operation: Operation) -> list[int]:
    return [node.id for node in walk(operation) if isinstance(node, Ref)]


def _reading(operation: Operation, values: Iterable[int]) -> Operation:
    """With these values in the places of its operands, in the order of the source, which isn't `mapped`'s."""
    distinct = mapped(operation, lambda node: Ref(node.id) if isinstance(node, Ref) else node)
    places = dict(zip((id(node) for node in walk(distinct) if isinstance(node, Ref)), values))
    return mapped(distinct, lambda node: Ref(places[id(node)]) if isinstance(node, Ref) else node)


def _first_tensor(b: Builder, operation: Operation) -> Value | None:
    values = map(b.value, operation.reads)
    return next((x for x in values if not x.scalar and not (x.id in b.leaves and b.leaves[x.id].code)), None)


def _first_shape(b: Builder, operation: Operation) -> tuple[int, ...]:
    return tuple(map(b.example, first.shape)) if (first := _first_tensor(b, operation)) else ()


def _redrawn(b: Builder, operation: Operation, wanted: Mapping[str, str], share: float) -> Operation:
    """With the arguments that are `wanted`. This share of the others is drawn anew."""
    first, shape, changes = _first_tensor(b, operation), _first_shape(b, operation), {}
    for argument in arguments_of(operation):
        text = wanted.get(argument.parameter.name)
        if text == repr(argument.value) or (text is None and b.rng.random() >= share):
            continue
        options = alternatives(argument, shape)
        value = next((item for item in options if text in (repr(item), SIMPLEST)), b.rng.choice(options))
        if value is not TENSOR:
            changes[argument.place] = value
        elif argument.value is not TENSOR and first:
            changes[argument.place] = Ref(b.fresh(shape[b.rng.randint(0, len(shape)) :], first.dtype, 0.5).id)
    return with_arguments(operation, changes) if changes else operation


def _check_writes(b: Builder, operands: list[Value], outcome: Outcome) -> None:
    for value in (operands[position] for position in outcome.written):
        base = b.values[value.base]
        # A counter or a running variance isn't free for any step to write to, but the imported call may own it.
        if not b.settings.mutation or not (value.writable or not b.is_free(base)):
            raise Misfit("it writes to a tensor, which isn't allowed here")


def _record_arguments(b: Builder, operation: Operation) -> None:
    """An argument that is as it was hinted is chosen from among all its values, which is how a sweep learns them."""
    wanted, shape = dict(b.hint.choices), _first_shape(b, operation)
    for argument in arguments_of(operation):
        name, value = argument.parameter.name, argument.value
        b.choose(name, alternatives(argument, shape) if wanted.get(name) == repr(value) else [value])


def _emit(b: Builder, operation: Operation, outcome: Outcome) -> None:
    operands = [b.values[identifier] for identifier in operation.reads]
    for value in map(b.values.__getitem__, _references(operation)):
        b.pick(lambda other, value=value: other is value, lambda value=value: value, 0)  # type: ignore[misc]
    _record_arguments(b, operation)
    viewed = None if outcome.viewed is None else operands[outcome.viewed]
    dense = all(value.contiguous for value in operands) or any(word in operation.code for word in _ALWAYS_DENSE)
    if outcome.listed and len(outcome.types) == 1:
        operation = Operation(Spelling.SUBSCRIPT, "getitem", (operation, 0))
    b.emit(
        operation, *outcome.types, view_of=viewed, contiguous=dense and outcome.dense and not viewed,
        writable=not outcome.overlapping, writes=operands[outcome.written[0]] if outcome.written else None,
        effects=Effects(draws=outcome.draws, data_dependent=outcome.data_dependent),
    )  # fmt: skip


def _attempt(b: Builder, operations: Iterable[Operation], imports: tuple[str, ...]) -> None:
    """Emits the first that runs."""
    first = None
    for operation in operations:
        try:
            outcome = outcome_of(b, operation, imports)
            _check_writes(b, [b.values[identifier] for identifier in operation.reads], outcome)
        except Misfit as misfit:
            first = first or misfit
        else:
            return _emit(b, operation, outcome)
    raise first or Misfit


@dataclass(frozen=True)
class _Calls:
    """Builds a step from the one that is being replayed, or else from a sample."""

    name: str
    imports: tuple[str, ...] = ()
    samples: tuple[_Sample, ...] = ()
    targets: frozenset[str] = frozenset()  # of the samples, and of calls that couldn't serve as one
    mends: bool = True

    def _operand(self, b: Builder, like: Leaf, hinted: int | None, is_first: bool) -> int:
        if hinted in b.values and not b.values[hinted].scalar and bool(like.code) == bool(_code(b, hinted)):
            return hinted
        rank = len(like.type.shape or ())
        fitting = [x for x in b.pool if not x.scalar and x.rank == rank and x.dtype == like.type.dtype]
        if is_first and fitting and like.fill == "normal" and not like.code and b.rng.random() < 0.7:
            return b.rng.choice(fitting[-3:]).id
        return b.add_leaf(replace(like, id=b.new_id(), name="", seed=b.rng.randrange(1000))).id

    def _rewired(self, b: Builder, operation: Operation, operands: Sequence[int]) -> Operation:
        """An operand that an edit has removed, or has left open, is made anew after a sample's."""
        operands = operands[: len(_references(operation))]
        if all(value in b.values for value in operands):
            return _reading(operation, operands)
        alike = [sample.operands for sample in self.samples if len(sample.operands) == len(operands)]
        if not alike:
            raise Misfit
        pairs = zip(b.rng.choice(alike), operands)
        return _reading(operation, [self._operand(b, leaf, value, False) for leaf, value in pairs])

    def _from_sample(self, b: Builder, hint: Step) -> Operation:
        for step in b.steps:  # an edit is repeating it
            if step.op == self.name + SUFFIX and step.choices == hint.choices and hint.operands:
                return self._rewired(b, step.operation, [*hint.operands, *step.operands[len(hint.operands) :]])
        if not self.samples:
            raise Misfit
        operation, leaves = b.rng.choice(self.samples)
        hinted = [*hint.operands, *[None] * len(leaves)]
        return _reading(operation, [self._operand(b, leaf, hinted[at], at == 0) for at, leaf in enumerate(leaves)])

    def _is_own(self, hint: Step) -> bool:
        """An edit may have put this rule's name on another operator's step."""
        operation = hint.operation
        named = not self.targets or operation.target in self.targets or self.name in operation.target.split(".")
        return operation is not UNAPPLIED and named and len(_references(operation)) <= len(hint.operands)

    def _candidates(self, b: Builder) -> Iterator[Operation]:
        hint = b.hint
        own = self._is_own(hint)
        operation = self._rewired(b, hint.operation, hint.operands) if own else self._from_sample(b, hint)
        changed = _redrawn(b, operation, dict(hint.choices), 1 if own else _FRESH_REDRAW)
        changed = operation if changed is not operation and is_invalid(changed) else changed
        yield changed
        if self.mends:
            yield from chain(filterfalse(is_invalid, mended(b, changed)), [operation] * (changed is not operation))

    def __call__(self, b: Builder) -> None:
        _attempt(b, self._candidates(b), self.imports)

    @property
    def rule(self) -> Rule:
        return Rule(self.name + SUFFIX, "imported", self, (self.name,), data_sized=True, weight=0, imports=self.imports)


def _code(b: Builder, value: int) -> str:
    return b.leaves[value].code if value in b.leaves else ""


def _extended(rules: Mapping[str, Rule], name: str, imports: Iterable[str]) -> _Calls:
    known = rules[name + SUFFIX].build if name + SUFFIX in rules else _Calls(name)
    assert isinstance(known, _Calls)
    return replace(known, imports=tuple(dict.fromkeys([*known.imports, *imports])))


def apply_call(b: Builder, name: str, operation: Operation, imports: tuple[str, ...] = ()) -> list[Value]:
    """Adds the call to the program just as it is, or raises Misfit with the cause."""
    calls, settings = _extended(b.settings.rules, name, imports), b.settings
    choices = tuple((argument.parameter.name, repr(argument.value)) for argument in arguments_of(operation))
    exact = replace(calls, targets=frozenset(), mends=False).rule
    b.settings = replace(settings, rules={exact.name: exact})
    try:
        return b.replay(Step(exact.name, operation, (), tuple(_references(operation)), choices, b.scope))
    finally:
        b.settings = replace(settings, rules={**settings.rules, exact.name: calls.rule})


def _sample_of(program: Program, step: Step) -> _Sample | None:
    leaves, types, operands = {leaf.id: leaf for leaf in program.leaves}, program.types(), []
    for value in _references(step.operation):
        shape = concrete(types[value].shape or (), dict(program.bindings))
        if types[value].shape is None or not all(map(is_static, shape)):
            return None
        operands.append(
            replace(leaves.get(value) or Leaf(value, "input", types[value]), type=Type(shape, types[value].dtype))
        )
    return _Sample(step.operation, tuple(operands))


def with_names(settings: Settings, imports: Mapping[str, Iterable[str]]) -> Settings:
    """Settings that can replay imported calls of these operators. Each name comes with the imports that it needs."""
    rules = dict(settings.rules)
    for name, lines in {ANY_CALL.removesuffix(SUFFIX): (), **imports}.items():
        rules[name + SUFFIX] = _extended(rules, name, lines).rule
    return replace(settings, rules=rules)


def with_calls_of(settings: Settings, programs: Iterable[Program]) -> Settings:
    """Settings that can replay the programs' imported calls, and put them in other programs."""
    rules = dict(settings.rules)
    for program in programs:
        for step in (step for step in program.steps if step.op.endswith(SUFFIX)):
            needs_imports = step.operation.spelling is Spelling.FUNCTION and "torch.ops.aten." not in step.code
            needs_imports |= len(step.operations) > 1
            calls = _extended(rules, step.op.removesuffix(SUFFIX), program.imports if needs_imports else ())
            sample = _sample_of(program, step) if len(calls.samples) < _MOST_SAMPLES else None
            samples = (*calls.samples, sample) if sample else calls.samples
            rules[step.op] = replace(calls, samples=samples, targets=calls.targets | {step.operation.target}).rule
    return replace(settings, rules=rules)
