"""Dispatch modes that show how much of a result is decided by rounding."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

# These move, select or make values without rounding them. A cast rounds, but only as the program asked.
_EXACT = frozenset(
    """abs neg sign relu clamp clamp_min clamp_max hardtanh threshold hardshrink maximum minimum fmax fmin max min amax
    amin argmax argmin where masked_fill masked_select nonzero floor ceil round trunc frac nan_to_num copysign eq ne lt
    le gt ge isnan isinf isfinite any all logical_not logical_and logical_or logical_xor count_nonzero clone copy
    _to_copy convert_element_type cat stack flip roll tril triu repeat index index_select gather embedding scatter
    index_copy index_fill select_scatter slice_scatter constant_pad_nd reflection_pad1d reflection_pad2d
    replication_pad1d replication_pad2d max_pool2d_with_indices adaptive_max_pool2d upsample_nearest2d sort topk zeros
    ones full zeros_like ones_like full_like new_zeros new_ones new_full scalar_tensor arange eye fill zero lift_fresh
    lift_fresh_copy _unsafe_view _local_scalar_dense _assert_tensor_metadata""".split()  # noqa: SIM905
)
# The error of these is relative to their operands. Any other may also be off by a rounding of 1, as `exp(x) - 1` is.
_RELATIVE = frozenset(
    """add sub rsub mul div reciprocal pow sqrt rsqrt exp exp2 sum mean prod cumsum cumprod mm bmm addmm baddbmm mv dot
    convolution addcmul addcdiv _softmax""".split()  # noqa: SIM905
)
_POLES = frozenset(("div", "reciprocal", "rsqrt", "pow", "log", "log2", "log10"))
# A zero from these is an underflow: always, or unless an operand had one.
_NEVER_ZERO = frozenset(("exp", "exp2", "sigmoid", "_softmax"))
_ZERO_FROM_ZERO = frozenset(("mul", "div", "pow", "prod", "cumprod", "_to_copy"))


def _floats(values: Any) -> list[torch.Tensor]:
    return [x for x in tree_leaves(values) if isinstance(x, torch.Tensor) and x.is_floating_point() and x.numel()]


def _is_random(func: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in func.tags and "attention" not in func.__name__


def _written(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    """Batch norm writes to its running statistics, though its schema doesn't say so."""
    values = {**dict(zip((argument.name for argument in func._schema.arguments), args)), **kwargs}
    names = [a.name for a in func._schema.arguments if a.is_write or a.name.startswith("running_")]
    return tree_leaves([values.get(name) for name in names])


class _Mode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__name__.partition(".")[0].removesuffix("_")
        if not isinstance(func, torch._ops.OpOverload) or func.is_view or "empty" in name:
            return func(*args, **kwargs or {})
        return self.run(func, name, args, kwargs or {})

    def run(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    @staticmethod
    def run_on(convert: Any, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Runs `func` with `convert` applied to the float tensors that it only reads."""
        kept = {id(x) for x in _written(func, args, kwargs)}
        args, kwargs = tree_map_only(
            torch.Tensor, lambda x: convert(x) if x.is_floating_point() and id(x) not in kept else x, (args, kwargs)
        )
        return func(*args, **kwargs)


class Watch(_Mode):
    """Notes where IEEE arithmetic stops behaving like real numbers, and records random draws."""

    def __init__(self, limit: float = 1.0) -> None:
        super().__init__()
        self.limit = limit  # hazards in a dtype with a larger epsilon don't count
        self.hazard = False
        self.coarsest = 0.0  # the largest epsilon that arithmetic was done at
        self.seen = 0.0  # the largest of any tensor
        self.draws: list[Any] = []

    def run(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        numbers = [torch.tensor(float(x), dtype=torch.float64) for x in tree_leaves(args) if type(x) in (int, float)]
        operands = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor) and x.numel()]
        before = [x.clone() for x in operands] + numbers
        result = func(*args, **kwargs)
        if _is_random(func):
            self.draws.append(tree_map_only(torch.Tensor, torch.clone, result))
        self.seen = max([self.seen, *(torch.finfo(x.dtype).eps for x in _floats((args, result)))])
        if name not in _EXACT:
            self.coarsest = max([self.coarsest, *(torch.finfo(x.dtype).eps for x in _floats((args, result)))])
        counts = all(torch.finfo(x.dtype).eps <= self.limit for x in _floats(result))
        if counts and (name not in _EXACT or name in ("_to_copy", "copy", "convert_element_type")):
            self.hazard = self.hazard or _hazardous(name, before, result)
        return result


def _hazardous(name: str, before: list[torch.Tensor], result: Any) -> bool:
    infinite, zero = any(x.isinf().any() for x in before), any((x == 0).any() for x in before)
    if name in _EXACT and not result.is_floating_point() and result.dtype != torch.bool:
        # Casting a float that the integer type can't hold is undefined.
        limits = torch.iinfo(result.dtype)
        return not all(
            ((x > limits.min - 1) & (x < limits.max + 1)).all() for x in _floats(before[name == "copy" :][:1])
        )
    if name.startswith("quantize"):
        return any(x.isnan().any() for x in before)
    for out in _floats(result):
        overflowed = not infinite and out.isinf().any() and not (zero and name in _POLES)
        mixed_infinities = infinite and name not in _EXACT and out.isnan().any()
        underflowed = ((out != 0) & (out.abs() < torch.finfo(out.dtype).tiny)).any()
        vanished = (name in _NEVER_ZERO or (name in _ZERO_FROM_ZERO and not zero)) and not infinite and (out == 0).any()
        if overflowed or mixed_infinities or underflowed or vanished:
            return True
    return False


class Float64(_Mode):
    """Computes in float64, with the random draws that a `Watch` recorded."""

    def __init__(self, draws: list[Any]) -> None:
        super().__init__()
        self.draws = iter(draws)

    def run(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if _is_random(func):
            return args[0].copy_(next(self.draws)) if func._schema.is_mutable else next(self.draws)
        written = _floats(_written(func, args, kwargs))
        dtype = written[0].dtype if written else torch.float64
        return self.run_on(lambda x: x.to(dtype), func, args, kwargs)


class Jitter(_Mode):
    """Moves the operands and results of arithmetic by a few roundings, and gives zeros either sign."""

    def __init__(self, seed: int, coarsest: float = 1.0) -> None:
        super().__init__()
        self.rng, self.coarsest = torch.Generator().manual_seed(seed), coarsest

    def _noise(self, x: torch.Tensor) -> torch.Tensor:
        return (torch.rand(x.shape, generator=self.rng, dtype=torch.float64) * 2 - 1).to(x.device)

    def _moved(self, x: torch.Tensor, eps: float, floor: float = 0.0) -> torch.Tensor:
        wide = x.double()
        moved = wide + 2 * min(eps, self.coarsest) * self._noise(x) * (wide.abs() + floor)
        return torch.empty_like(x).copy_(torch.where(wide.isfinite(), moved, wide))

    def run(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        exact = name in _EXACT or _is_random(func)
        if exact:
            result = func(*args, **kwargs)
        else:
            result = self.run_on(lambda x: self._moved(x, torch.finfo(x.dtype).eps), func, args, kwargs)
        for out in _floats(result):
            moved = out if exact else self._moved(out, torch.finfo(out.dtype).eps, name not in _RELATIVE)
            if 0 not in out.stride():
                out.data.copy_(torch.where(moved == 0, self._noise(out) * 0, moved))
        return result
