"""A float64 run, made beside the real one.

Each storage gets a shadow, and each operator runs on the real tensors and again on their shadows. The program sees
only the real ones, so its dtypes, aliases, branches and random draws stay as they were.
"""

from typing import Any
from weakref import WeakKeyDictionary

import torch

from fxlab.oracles.rounding.operators import (
    CASTS,
    CONTINUOUS,
    EXACT,
    ArithmeticMode,
    converted,
    floats,
    is_random,
    leaves,
    tensors,
    written_by,
)

# Stand-ins for an infinity and for a power that has underflowed. With them, a result that hangs on either moves.
_HUGE, _TINY = 1e100, 1e-300
_NEVER_ZERO = frozenset(("exp", "exp2", "sigmoid", "_softmax"))
_POLES = frozenset(("div", "reciprocal", "rsqrt", "pow", "log", "log2", "log10"))
_MODERATE = 1000.0


def _wide_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype.is_floating_point else torch.complex128 if dtype.is_complex else dtype


def _bounded(x: torch.Tensor) -> torch.Tensor:
    """It copies only if it must, so that an operand that overlaps the result does so in float64 too."""
    return x.nan_to_num(torch.nan, _HUGE, -_HUGE) if floats(x) and x.isinf().any() else x


def _widens(source: torch.Tensor, result: torch.Tensor) -> bool:
    return source.is_floating_point() and torch.promote_types(source.dtype, result.dtype) == result.dtype


class Precise(ArithmeticMode):
    def __init__(self) -> None:
        super().__init__()
        self.shadows: WeakKeyDictionary[Any, dict[torch.dtype, torch.Tensor]] = WeakKeyDictionary()
        self.rounds = False  # whether any arithmetic was done on floats
        self.jumps = False  # whether a float met an operator that a small move can make jump
        self.moderate = True  # whether all of it was on numbers that no sound rewrite could make overflow
        self.out_of_range = False  # whether even float64 overflowed or underflowed

    def shadow(self, x: torch.Tensor) -> torch.Tensor:
        """The tensor as the float64 run has it. It is a view, so a write to it shows in its aliases' shadows."""
        if not tensors(x) or x.is_conj() or x.is_neg():
            return x.detach().clone()
        storage = x.untyped_storage()
        known, count = self.shadows.setdefault(storage, {}), storage.nbytes() // x.itemsize
        if x.dtype not in known or len(known[x.dtype]) != count:
            known[x.dtype] = x.detach().as_strided((count,), (1,), 0).to(_wide_dtype(x.dtype), copy=True)
        return known[x.dtype].as_strided(x.shape, x.stride(), x.storage_offset())

    def rounded(self, x: torch.Tensor) -> torch.Tensor:
        """The shadow, rounded once to the tensor's dtype."""
        return self.shadow(x).to(x.dtype) if tensors(x) else x

    def _forget(self, values: Any) -> None:
        """Their shadows start again from the real values."""
        for x in tensors(values):
            self.shadows.pop(x.untyped_storage(), None)

    def run_unseen(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        self._forget((args, kwargs))
        self.rounds = self.jumps = True
        return func(*args, **kwargs)

    def run(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        written = written_by(func, args, kwargs)
        if is_random(func, args, kwargs):
            self._forget(written)
            return func(*args, **kwargs)

        def operand(x: torch.Tensor) -> torch.Tensor:
            kept = name in EXACT or any(x is target for target in written)
            return self.shadow(x) if kept else _bounded(self.shadow(x))

        # Before the real operator writes to anything.
        wide_args, wide_kwargs = converted(operand, args, kwargs)
        result = func(*args, **kwargs)
        continuous = name in CONTINUOUS or (name == "div" and kwargs.get("rounding_mode") is None)
        self.jumps |= not continuous and bool(floats((args, kwargs)))
        if name not in EXACT:
            self._note_sizes((args, kwargs), result)
        try:
            if name in CASTS:
                precise = self._cast(args[name == "copy"], result)
            else:
                precise = func(*wide_args, **wide_kwargs)
                precise = self._in_range(name, floats(wide_args), precise) if name not in EXACT else precise
            self._keep(result, precise)
        except (RuntimeError, IndexError, ValueError):
            # It has no float64 kernel, or rounding decides a shape.
            self._forget(written)
        return result

    def _cast(self, source: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
        """One that narrows rounds, as the program asked."""
        shadow = self.shadow(source).expand(result.shape)
        return shadow.clone() if _widens(source, result) else shadow.to(result.dtype, copy=True)

    def _keep(self, result: Any, precise: Any) -> None:
        for real, wide in zip(leaves(result), leaves(precise), strict=True):
            if tensors(real) and real.shape == wide.shape:
                self.shadow(real).copy_(wide)

    def _in_range(self, name: str, operands: list[torch.Tensor], precise: Any) -> Any:
        if not (isinstance(precise, torch.Tensor) and precise.is_floating_point()):
            return precise
        if name in _NEVER_ZERO and (precise == 0).any():
            self.out_of_range = True
            precise = precise.clamp_min(_TINY)
        at_pole = name in _POLES and any((x == 0).any() for x in operands)
        self.out_of_range |= not at_pole and bool(precise.isinf().any())
        return precise

    def _note_sizes(self, operands: Any, result: Any) -> None:
        results = floats(result)
        self.rounds |= bool(results or floats(operands))
        if self.moderate and results:
            # An infinite operand is a mask's, if nothing infinite comes of it.
            finite = [x.float().nan_to_num(0, 0, 0) for x in floats(operands)]
            self.moderate = all(x.float().abs().max() <= _MODERATE for x in (*results, *finite))
