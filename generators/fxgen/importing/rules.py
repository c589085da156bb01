"""Rules that put the calls of imported programs into other programs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from fxgen.calls.written import emit_first, filled_in, imported_rule, template_of, with_repairs, written
from fxgen.grow.builder import Builder
from fxgen.grow.settings import Settings
from fxgen.program.choices import StepKind
from fxgen.program.expressions import Spelling
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Step, Type
from fxgen.program.sizes import concrete, is_static

_MOST_SAMPLES = 8


class _KnownCall(NamedTuple):
    template: str
    operands: tuple[Leaf, ...]  # on which it runs


def _operand(b: Builder, like: Leaf, hinted: int | None, is_first: bool) -> int:
    is_layer = hinted in b.leaves and bool(b.leaves[hinted].code)
    if hinted in b.values and not b.values[hinted].scalar and bool(like.code) == is_layer:
        return hinted
    fitting = [x for x in b.pool if not x.scalar and (x.rank, x.dtype) == (len(like.type.shape or ()), like.type.dtype)]
    if is_first and fitting and like.fill == "normal" and not like.code and b.rng.random() < 0.7:
        return b.rng.choice(fitting[-3:]).id
    return b.add_leaf(replace(like, id=b.new_id(), name="", seed=b.rng.randrange(1000))).id


@dataclass(frozen=True)
class _KnownCalls:
    """Builds a step from one of them. An operand that the hint leaves open is made after that call's."""

    calls: tuple[_KnownCall, ...] = ()

    def _candidates(self, b: Builder) -> Iterator[Step]:
        hint, template = b.hint, template_of(b.hint)
        if alike := [call for call in self.calls if call.template == template] or self.calls:
            sample, leaves = b.rng.choice(alike)
            hinted = [*hint.operands, *[None] * len(leaves)]
            operands = tuple(_operand(b, leaf, hinted[at], at == 0) for at, leaf in enumerate(leaves))
            yield from with_repairs(b, written(hint, filled_in(sample, operands)))

    def __call__(self, b: Builder) -> None:
        emit_first(self._candidates(b), b)


def _known_call(program: Program, step: Step) -> Iterator[_KnownCall]:
    leaves, types, operands = {leaf.id: leaf for leaf in program.leaves}, program.types(), []
    for value in step.operands:
        shape = concrete(types[value].shape or (), dict(program.bindings))
        if types[value].shape is None or not all(map(is_static, shape)):
            return
        leaf = leaves.get(value) or Leaf(value, "input", types[value])
        operands.append(replace(leaf, type=Type(shape, types[value].dtype)))
    yield _KnownCall(template_of(step), tuple(operands))


def with_calls_of(settings: Settings, programs: Iterable[Program]) -> Settings:
    rules = dict(settings.rules)
    for program in programs:
        for step in (step for step in program.steps if step.kind is StepKind.IMPORTED):
            rule = rules.get(step.op) or imported_rule(step.op, ())._replace(build=_KnownCalls())
            assert isinstance(rule.build, _KnownCalls)
            if len(rule.build.calls) < _MOST_SAMPLES:
                needs_imports = step.operation.spelling is Spelling.FUNCTION and "torch.ops.aten." not in step.code
                imports = (*rule.imports, *program.imports * (needs_imports or len(step.operations) > 1))
                calls = _KnownCalls((*rule.build.calls, *_known_call(program, step)))
                rules[step.op] = rule._replace(build=calls, imports=tuple(dict.fromkeys(imports)))
    return replace(settings, rules=rules)
