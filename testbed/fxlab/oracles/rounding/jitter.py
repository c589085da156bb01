"""A run in which everything that arithmetic leaves open is decided at random."""

from typing import Any

import torch

from fxlab.oracles.rounding.operators import (
    CASTS,
    EXACT,
    RELATIVE,
    ArithmeticMode,
    converted,
    floats,
    is_random,
    leaves,
    tensors,
    written_by,
)

# Kernels for half-precision types compute in float32 and round once, so they have less to answer for.
_ROUNDINGS, _ROUNDINGS_IN_HALF = 2, 1
# On small whole numbers these are exact in any order and any dtype, as in the `1 - mask` of an attention mask.
_RING = frozenset(("add", "sub", "rsub", "mul", "sum", "cumsum"))
_SMALL = 16


def _small_and_whole(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return not value.is_complex() and torch.equal(wide := value.double(), wide.round().clamp(-_SMALL, _SMALL))
    return not isinstance(value, float) or (value.is_integer() and abs(value) <= _SMALL)


def _same_memory(first: Any, second: Any) -> bool:
    return len(tensors((first, second))) == 2 and first.is_set_to(second)


def _undefined(name: str, args: Any, result: Any) -> torch.Tensor | None:
    """Where a float was made an integer that can't hold it."""
    converts = name in CASTS or name.startswith("quantize")
    source = args[name == "copy"] if converts and isinstance(result, torch.Tensor) else None
    if not floats(source) or result.is_floating_point() or result.is_complex() or result.is_quantized:
        return None
    assert source is not None
    if name not in CASTS:
        return source.isnan() if source.shape == result.shape else None
    if result.dtype == torch.bool:
        return None
    limits = torch.iinfo(result.dtype)
    return ~((source.double() > limits.min - 1.0) & (source.double() < limits.max + 1.0))


class Jitter(ArithmeticMode):
    """Moves the operands and results of arithmetic by a few roundings, gives zeros either sign, and NaNs any bits."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.rng = torch.Generator().manual_seed(seed)
        self.nan_sign = {0: 1, 1: -1}.get(seed)  # among many NaNs, chance would leave some with one sign in all runs

    def _noise(self, x: torch.Tensor) -> torch.Tensor:
        return torch.empty(x.shape, dtype=torch.float64, device="cpu").uniform_(-1, 1, generator=self.rng).to(x.device)

    def _moved(self, x: torch.Tensor, floor: float = 0.0) -> torch.Tensor:
        """Below the smallest normal number, a rounding is as large as it is there."""
        limits, wide = torch.finfo(x.dtype), x.double()
        size = torch.where(wide == 0, 0.0, wide.abs().clamp_min(limits.tiny)) + floor
        roundings = _ROUNDINGS if limits.bits > 16 else _ROUNDINGS_IN_HALF
        moved = (wide + roundings * limits.eps * self._noise(x) * size).clamp(limits.min, limits.max)
        return torch.empty_like(x).copy_(torch.where(wide.isfinite(), moved, wide))

    def _with_other_nans(self, x: torch.Tensor) -> torch.Tensor:
        """No kernel promises a NaN's sign or payload, but `copysign` and `view(dtype)` show them."""
        integer, noise = getattr(torch, f"int{8 * x.itemsize}"), self._noise(x)
        bits = ((noise.copysign(self.nan_sign) if self.nan_sign else noise) * torch.iinfo(integer).max).to(integer)
        other = (torch.full_like(x, torch.nan).view(integer) | bits).view(x.dtype)
        return torch.where(x.isnan() & other.isnan(), other, x)

    def run(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        exact = name in EXACT or is_random(func, args, kwargs)
        exact = exact or (name in _RING and all(map(_small_and_whole, leaves((args, kwargs)))))
        # A division that rounds gives a whole number, and of a tensor by itself it gives 1 however that was rounded.
        whole = name == "floor_divide" or (name == "div" and kwargs.get("rounding_mode") is not None)
        exact = exact or (whole and _same_memory(args[0], args[1]))
        if not exact:
            read = set(map(id, floats((args, kwargs)))) - set(map(id, written_by(func, args, kwargs)))
            args, kwargs = converted(lambda x: self._moved(x) if id(x) in read else x, args, kwargs)
        result = func(*args, **kwargs)
        if (undefined := _undefined(name, args, result)) is not None and undefined.any():
            anything = (self._noise(result) * torch.iinfo(result.dtype).max).long().to(result.dtype)
            result.copy_(torch.where(undefined, anything, result))
        for out in floats(result):
            moved = out if exact or whole else self._moved(out, floor=float(name not in RELATIVE))
            if 0 not in out.stride():
                out.data.copy_(torch.where(moved == 0, self._noise(out) * 0, moved.double()))
                if out.isnan().any():
                    out.data.copy_(self._with_other_nans(out))
        return result
