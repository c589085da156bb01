"""The types and effects of a call that has no shape rule, found by running it in another process.

An imported call is known to have run in its example, so it is held to less than one that the generator came by.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

from fxgen.calls.isolation import Worker
from fxgen.calls.observing import Operand, Outcome, ProbeRequest, extents, observe
from fxgen.grow.builder import MAX_RANK, Builder, Misfit, TooLarge, Value
from fxgen.program import scopes
from fxgen.program.calls import MAX_SIZE
from fxgen.program.choices import StepKind
from fxgen.program.expressions import Operation, Spelling, is_non_finite, source, walk
from fxgen.program.records import Type
from fxgen.program.sizes import concrete, normal, symbol, symbols_in

_DATA_SIZES = (3, 1, 0)  # what a size or a number that depends on data is taken to be, until the call accepts one
_LIBRARY_OPERATOR = re.compile(r"torch\.ops\.(?!aten\.)\w+\.\w+")

_worker = Worker(observe)
_known_to_the_worker: set[str] = set()
end_probing = _worker.end


@lru_cache(maxsize=4096)
def _outcome(request: ProbeRequest) -> Outcome | Misfit:
    # The worker is a copy of this process as it was, and an operator or a module may be newer.
    if not (names := {*request.imports, *_LIBRARY_OPERATOR.findall(request.code)}) <= _known_to_the_worker:
        _known_to_the_worker.update(names)
        _worker.end()
    return _worker(request) or Misfit("it crashes or hangs")


@lru_cache(maxsize=4096)
def _statement(operation: Operation) -> str:
    code = source(operation, lambda identifier: f"_{operation.reads.index(identifier)}")
    return code if operation.spelling is Spelling.ASSIGNMENT else f"_result = {code}"


def _is_imported(b: Builder) -> bool:
    return b.rule.kind is StepKind.IMPORTED


def _sample(b: Builder, value: Value, at: Mapping[str, int], integers: str) -> Operand:
    if value.scalar:
        return Operand(None, value.dtype, concrete((value.expr,), at)[0])
    shape = concrete(value.shape, at) if at else value.shape
    if leaf := b.leaves.get(value.id):
        return Operand(shape, value.dtype, leaf.fill if leaf.fill != "control" else "ones", leaf.layout, leaf.code)
    layout = "contiguous" if value.contiguous or _is_imported(b) else "transposed"
    return Operand(shape, value.dtype, integers if "int" in value.dtype else "positive", layout)


def _run(b: Builder, operation: Operation, vetted: bool, at: Mapping[str, int]) -> Outcome:
    code, imported = _statement(operation), _is_imported(b)
    unvetted = imported or (not vetted and "torch.ops.aten." in code)
    autocast = scopes.AUTOCAST in b.hint.scope and (imported or b.rule.operator in scopes.LOWERED)
    for integers in ("positive", "zeros")[: 1 + imported]:  # a computed integer may be a divisor, or an index
        samples = tuple([_sample(b, b.values[value], at, integers) for value in operation.reads])
        request = ProbeRequest(code, samples, b.rule.imports, b.training, b.settings.max_elements, unvetted, autocast)
        if isinstance(outcome := _outcome(request), Outcome):
            return outcome
        misfit = outcome
    raise type(misfit)(*misfit.args)


def _with_extents(types: Sequence[Type], sizes: Sequence[Any]) -> tuple[Type, ...]:
    remaining = iter(sizes)
    return tuple(
        kind._replace(expr=next(remaining))
        if kind.shape is None
        else kind._replace(shape=tuple(next(remaining) for _ in kind.shape))
        for kind in types
    )


def _symbolic(b: Builder, run: Callable[[Any], Outcome], sizes: Sequence[Any], at: dict[str, int]) -> Outcome:
    """Finds how each size of the results moves with the symbols. It must be linear in those of the inputs."""
    outcome = run(at)
    if not (at or outcome.data_dependent):
        return outcome
    found = base = extents(outcome.types)
    inputs, data = ([name for name in at if name[0] == letter] for letter in "su")
    points = [at | {name: at[name] + 2 + index for index, name in enumerate(inputs)}] * bool(inputs)
    for name in inputs:
        moved, step = extents(run(at | {name: at[name] + 1}).types), symbol(name) - at[name]
        found = [n if new == old else n + (new - old) * step for n, new, old in zip(found, moved, base)]
        b.require(symbol(name), at[name])
        points += [at | {name: size} for size in range(at[name] + 2, MAX_SIZE + 2) if not _is_imported(b)]
    if any([n and concrete((normal(n),), far)[0] for n in found] != extents(run(far).types) for far in points):
        raise Misfit("a size of its result isn't linear in the sizes of the inputs")
    if data:
        other = at | {name: at[name] + 1 for name in data}
        kept = dict(zip(zip(concrete(tuple(sizes), at), concrete(tuple(sizes), other)), sizes))
        moves = zip(base, extents(run(other).types))
        found = [n if old == new else kept.get((old, new)) for n, (old, new) in zip(found, moves)]
    unknown = symbol(f"u{b.result_id()}")
    return outcome._replace(types=_with_extents(outcome.types, [unknown if n is None else normal(n) for n in found]))


def _check(b: Builder, operation: Operation, outcome: Outcome) -> None:
    settings, imported = b.settings, _is_imported(b)
    for shape in (kind.shape or () for kind in outcome.types):
        if len(shape) > MAX_RANK or math.prod(b.example(size) or 1 for size in shape) > settings.max_elements:
            raise TooLarge
    for value in (b.values[operation.reads[position]] for position in outcome.written):
        # A counter or a running variance isn't free for any step to write to, but the imported call may own it.
        if not settings.mutation or not (value.writable or (imported and not b.is_free(b.values[value.base]))):
            raise Misfit("it writes to a tensor, which isn't allowed here")
    if not imported and (outcome.data_dependent or not (outcome.types or outcome.written)):
        raise Misfit("it returned neither a tensor nor a tuple of tensors")
    if not imported and outcome.draws and not settings.randomness:
        raise Misfit


def probe(b: Builder, operation: Operation, writes: Sequence[Value] | None = None) -> Outcome:
    """Its operands are numbered as in `operation.reads`. Raises Misfit, with the cause, if the call doesn't fit.

    A call that has been vetted comes with the operands that it `writes` to.
    """
    operands = [b.value(identifier) for identifier in operation.reads]
    sizes = [size for value in operands for size in ((value.expr,) if value.scalar else value.shape)]
    names = sorted({name for size in sizes if type(size) is not int for name in symbols_in(size)})
    guesses = _DATA_SIZES if any(name[0] == "u" for name in names) else (0,)
    if not _is_imported(b):
        # Memory that nothing has written to may happen to be alike on every try.
        is_empty = "empty" in operation.target and b.rule.kind is not StepKind.USER
        if guesses is _DATA_SIZES or is_empty or (b.settings.finite and any(map(is_non_finite, walk(operation)))):
            raise Misfit
    for guess in guesses:
        at = {name: b.bindings[name] if name[0] == "s" else guess for name in names}
        try:
            outcome = _symbolic(b, partial(_run, b, operation, writes is not None), sizes, at)
            break
        except Misfit:
            if guess == guesses[-1]:
                raise
    if writes:
        outcome = outcome._replace(written=(*map(operands.index, writes), *outcome.written))
    _check(b, operation, outcome)
    return outcome


def emit(b: Builder, operation: Operation, outcome: Outcome) -> None:
    """Ends a rule with what a probe found."""
    operands, imported = [b.values[identifier] for identifier in operation.reads], _is_imported(b)
    viewed = None if outcome.viewed is None else operands[outcome.viewed]
    written = [operands[position] for position in outcome.written]
    dense = all(value.contiguous for value in operands) or "contiguous" in operation.code
    if outcome.listed and len(outcome.types) == 1:
        operation = Operation(Spelling.SUBSCRIPT, "getitem", (operation, 0))
    effects = b.rule.effects
    b.emit(
        operation, *outcome.types, view_of=viewed, contiguous=dense and outcome.dense and not viewed,
        writable=not outcome.overlapping and (imported or not viewed), writes=written[0] if written else None,
        effects=effects._replace(draws=outcome.draws or effects.draws, data_dependent=outcome.data_dependent),
    )  # fmt: skip
    for value in written[1:]:
        b.note_write(value)
    if viewed and outcome.listed and not imported:
        b.split.add(viewed.base)
