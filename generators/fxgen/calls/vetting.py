"""Whether a call that no rule vouches for is fit for a program: valid on all values, and with one right answer."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

from fxgen.calls.observing import Operand, items_of, watched
from fxgen.calls.probe import emit, probe
from fxgen.grow.builder import MAX_RANK, Builder, Misfit, Value
from fxgen.program import dtypes as dt
from fxgen.program.expressions import Operation

_MOST_RESULTS = 6
_FAR = 2**20  # out of range as an index, yet harmless as a count
Caller = Callable[[list[torch.Tensor]], Any]


class Conduct(NamedTuple):
    """What a call was seen to do."""

    draws: bool = False
    written: tuple[int, ...] = ()  # positions among the operands
    plain: bool = False  # it needs contiguous operands that have no gradient
    traceable: bool = True  # it runs on tensors that have no data, as it must under a capture

    def takes(self, x: Value, position: int = 0) -> bool:
        return (x.writable or position not in self.written) and not (self.plain and (x.grad or not x.contiguous))


class Unfit(Exception):
    """The call runs, but a program can't hold it."""


def _made(operands: Sequence[Operand], regime: str = "normal", seed: int = 0, layout: str = "") -> list[torch.Tensor]:
    varied = [x._replace(fill=regime, layout=layout) if x.fill == "normal" else x for x in operands]
    return [x.made(seed if isinstance(x.fill, int) else seed + index) for index, x in enumerate(varied)]


def _extremes(x: torch.Tensor) -> tuple[float, ...]:
    if x.is_floating_point():
        return torch.nan, torch.inf, -torch.inf
    return (
        (1,) if x.dtype == torch.bool else (max(torch.iinfo(x.dtype).min, -_FAR), min(torch.iinfo(x.dtype).max, _FAR))
    )


def _other_values(operands: Sequence[Operand]) -> Iterator[list[torch.Tensor]]:
    """Operands with other values, and then each one at its extremes."""
    for seed, regime in enumerate(("zeros", "large", "ties"), 1):
        yield (tensors := _made(operands, regime, seed))
    for index, operand in enumerate(operands):
        if operand.fill in ("positive", "nonzero"):  # a few small seeded values may all be lucky
            far = tensors[index].abs() * (4 if operand.fill == "positive" else -4)
            yield [far if at == index else x.clone() for at, x in enumerate(tensors)]
        for extreme in _extremes(tensors[index]) if operand.fill == "normal" else ():
            yield [torch.full_like(x, extreme) if at == index else x.clone() for at, x in enumerate(tensors)]


def _results(call: Caller, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    torch.default_generator.manual_seed(0)
    results = items_of(call(tensors))
    for item in results:
        if not isinstance(item, torch.Tensor) or item.layout != torch.strided or item.is_nested:
            raise Unfit("a result isn't a dense tensor")
        if str(item.dtype).removeprefix("torch.") not in dt.ALL or item.dim() > MAX_RANK:
            raise Unfit("a result has a dtype or a rank that programs don't")
    if len(results) > _MOST_RESULTS:
        raise Unfit("it has too many results")
    return results


def _types(tensors: Sequence[torch.Tensor]) -> list[Any]:
    return [(x.shape, x.dtype) for x in tensors]


def _alike(first: Sequence[torch.Tensor], second: Sequence[torch.Tensor]) -> bool:
    pairs = zip(first, second)
    return _types(first) == _types(second) and all(
        torch.equal(x, y) or torch.allclose(x.double(), y.double(), 0.02, 1e-3, equal_nan=True) for x, y in pairs
    )


def _with_marked_memory(call: Caller, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """In deterministic mode torch fills new memory with NaN. The public switch would import Inductor."""
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        return _results(call, tensors)
    finally:
        torch._C._set_deterministic_algorithms(False)


def _takes_any_operand(call: Caller, operands: Sequence[Operand], expected: list[torch.Tensor]) -> bool:
    try:
        results = _results(call, [x.requires_grad_(x.is_floating_point()) for x in _made(operands)])
        torch.autograd.backward([result.sum() for result in results if result.requires_grad])
        return all(_alike(_results(call, _made(operands, layout=odd)), expected) for odd in ("transposed", "sliced"))
    except Exception:
        return False


def _is_traceable(call: Caller, tensors: list[torch.Tensor], expected: list[torch.Tensor]) -> bool:
    try:
        with torch.device("meta"):
            return _types(_results(call, [x.to("meta") for x in tensors])) == _types(expected)
    except Exception:
        return False


def vet(call: Caller, operands: Sequence[Operand]) -> Conduct:
    """Raises Unfit, or whatever the call raises. It reseeds torch and may crash, so run it `isolated`."""
    tensors = _made(operands)
    layouts = [(x.shape, x.stride()) for x in tensors]
    torch.default_generator.manual_seed(0)
    expected, draws, written = watched(partial(_results, call), tensors)
    if [(x.shape, x.stride()) for x in tensors] != layouts:
        raise Unfit("it changes an operand's shape")
    if any(x.grad is not None for x in tensors):
        raise Unfit("it sets an operand's `grad`, which nothing would put back")
    if not (written or any(item.numel() for item in expected)):
        raise Unfit("it has no result")
    for others in _other_values(operands):
        if _types(_results(call, others)) != _types(expected):
            raise Unfit("the size of its result depends on data")
    if not _alike(_with_marked_memory(call, _made(operands)), expected):
        raise Unfit("it gives another result each time")
    plain = bool(written) or not _takes_any_operand(call, operands, expected)
    return Conduct(draws, written, plain, _is_traceable(call, tensors, expected))


def vetted_operand(b: Builder, wanted: Operand, conduct: Conduct, earlier: Sequence[Value]) -> Value:
    """The next operand of a call that was seen to behave so."""
    shape, dtype, fill = wanted[:3]
    if fill != "normal":
        if len(earlier) in conduct.written:
            raise Misfit
        return b.special(shape, dtype, fill, "buffer" if conduct.plain else None)

    def fits(x: Value) -> bool:
        shared = conduct.written and any(x.base == other.base for other in earlier)
        return not (x.scalar or shared) and conduct.takes(x, len(earlier)) and (x.shape, x.dtype) == (shape, dtype)

    return b.pick(fits, lambda: b.fresh(shape, dtype, 0.4 * bool(earlier)), 0.5 if earlier else 0.9)


def emit_vetted(b: Builder, call: Operation, operands: Sequence[Value], conduct: Conduct) -> None:
    emit(b, call, probe(b, call, [operands[position] for position in conduct.written]))
