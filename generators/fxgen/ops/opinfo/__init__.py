"""Calls drawn from OpInfo, torch's own table of operators and their sample inputs.

One rule stands for them all, so that hundreds of rare operators don't crowd out the common ones.
"""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from fxgen.calls.observing import Operand
from fxgen.calls.vetting import Conduct, emit_vetted, vetted_operand
from fxgen.calls.written import filled_in
from fxgen.grow.builder import MAX_RANK, Builder, Misfit, Value
from fxgen.grow.settings import Rule
from fxgen.ops.opinfo.caching import catalogue
from fxgen.ops.spelling import register
from fxgen.program import dtypes as dt
from fxgen.program.choices import RuleId, StepKind
from fxgen.program.sizes import is_static

RULE = "opinfo"


class _SampleCall(NamedTuple):
    template: str  # `$0` is the first of the operands
    operands: list[Operand]
    conduct: Conduct
    exact: bool  # it is valid only at these sizes
    pointwise: bool


@cache
def _calls(name: str) -> list[_SampleCall]:
    return [
        _SampleCall(
            record["code"],
            [Operand(tuple(shape), *rest) for shape, *rest in record["operands"]],
            Conduct(*record["conduct"]),
            # Operators below the public ones trust their arguments, and write out of bounds if the sizes don't fit.
            record["exact"] or not record["operands"] or record["code"].startswith("torch.ops."),
            record.get("pointwise", False),
        )
        for record in catalogue()[name]
    ]


@cache
def _names() -> list[str]:
    return list(catalogue())


def _emit(b: Builder, call: _SampleCall, taken: Sequence[Value], others: Sequence[Operand]) -> None:
    operands = list(taken)
    for operand in others:
        if operand.dtype not in (*b.settings.dtypes, "bool"):
            raise Misfit
        operands.append(vetted_operand(b, operand, call.conduct, operands))
    emit_vetted(b, filled_in(call.template, tuple(x.id for x in operands)), operands, call.conduct)


def _adapted(b: Builder, call: _SampleCall) -> None:
    """The call on a value of the program. The other operands' sizes follow those of the first."""
    first, *others = call.operands

    def fits(x: Value) -> bool:
        # Where the sample has one size twice, or a 1, there is no telling which size another operand follows.
        is_followed = any(other.shape not in (first.shape, ()) for other in others) and not call.pointwise
        ambiguous = is_followed and len({(1, 1), *zip(first.shape, x.shape)}) > len({1, *first.shape})
        return call.conduct.takes(x) and not ambiguous and (call.pointwise or all(map(is_static, x.shape)))

    rank = (0, MAX_RANK) if call.pointwise else len(first.shape)
    x = b.tensor(dt.WIDE if first.dtype == "float32" else (first.dtype,), rank, fits)
    b.nonempty(x)
    sizes = dict(zip(first.shape, x.shape)) | {1: 1}

    def following(operand: Operand) -> Operand:
        alike = call.pointwise or operand.shape == first.shape
        shape = x.shape if alike else tuple(sizes.get(size, size) for size in operand.shape)
        return Operand(shape, x.dtype if operand.dtype == first.dtype else operand.dtype, operand.fill)

    _emit(b, call, [x], [following(operand) for operand in others])


def _build(names: Sequence[str], b: Builder) -> None:
    if b.settings.device != "cpu":  # where the calls were tried
        raise Misfit
    calls = _calls(b.choose("operator", names))
    offered = b.offered()
    ranks = [len(call.operands[0].shape) if call.operands and not call.exact else None for call in calls]
    suited = [index for index, rank in enumerate(ranks) if offered and rank == offered.rank]
    call = calls[b.choose("call", [*range(len(calls)), *suited * 8])]
    ways = [partial(_adapted, b, call)] * (not call.exact)
    b.first_fitting(*ways, partial(_emit, b, call, [], call.operands))


register(RULE, RULE, lambda b: _build(_names(), b), data_sized=False, weight=4)


def rules_named(name: str, overload: str = "") -> Mapping[str, Rule]:
    """A rule for OpInfo's calls of the ATen operator of this name, if there are any."""
    if overload:
        names = [each for each in _names() if each == f"aten.{name}.{overload}"]
    else:
        spelled = {each: each.removeprefix("nn.functional.").replace(".", "_") for each in _names()}
        names = [each for each in _names() if name in (each, spelled[each]) or each.startswith(f"aten.{name}.")]
    stem = name.rpartition(".")[2]
    rule = Rule(
        RuleId(stem, StepKind.REGISTERED, RULE, overload or name).key, "registered", partial(_build, names), aka=(stem,)
    )
    return {rule.name: rule} if names else {}
