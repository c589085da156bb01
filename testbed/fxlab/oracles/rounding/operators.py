"""What is known of how each operator rounds, and the dispatch mode that reruns build on."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fxgen.toolkit import PLAIN_OPERATORS

CASTS = frozenset(("_to_copy", "copy", "convert_element_type"))
# These move, select or make values without rounding them. A cast rounds, but only as the program asked.
EXACT = CASTS | frozenset(
    """abs neg sign relu clamp clamp_min clamp_max hardtanh threshold hardshrink maximum minimum fmax fmin max min amax
    amin argmax argmin where masked_fill masked_select nonzero floor ceil round trunc frac nan_to_num copysign eq ne lt
    le gt ge isnan isinf isfinite any all logical_not logical_and logical_or logical_xor count_nonzero clone cat stack
    flip roll tril triu repeat index index_select gather embedding scatter index_copy index_fill select_scatter
    slice_scatter constant_pad_nd reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d
    max_pool2d_with_indices adaptive_max_pool2d upsample_nearest2d sort topk zeros ones full zeros_like ones_like
    full_like new_zeros new_ones new_full scalar_tensor arange eye fill zero lift_fresh lift_fresh_copy
    _unsafe_view""".split()  # noqa: SIM905
)
# The error of these is relative to their operands. Any other may also be off by a rounding of 1, as `exp(x) - 1` is.
RELATIVE = frozenset(
    """add sub rsub mul div reciprocal pow sqrt rsqrt exp exp2 sum mean prod cumsum cumprod mm bmm addmm baddbmm mv dot
    convolution addcmul addcdiv _softmax _safe_softmax""".split()  # noqa: SIM905
)
# A small move in an operand of these makes a small move in the result. Any other may jump, as `floor` and `>` do.
CONTINUOUS = (RELATIVE - {"div"}) | frozenset(
    """abs neg relu clamp clamp_min clamp_max hardtanh maximum minimum amax amin where masked_fill clone cat stack flip
    roll tril triu repeat index index_select gather embedding constant_pad_nd _unsafe_view zeros ones full zeros_like
    ones_like full_like scalar_tensor arange lift_fresh lift_fresh_copy tanh sigmoid sin cos erf gelu silu mish elu
    softplus leaky_relu hardswish hardsigmoid log log1p expm1 _log_softmax logsumexp var std lerp native_layer_norm
    native_batch_norm native_group_norm avg_pool2d linalg_vector_norm""".split()  # noqa: SIM905
)
# These compute nothing, or give Python what it goes on with.
_INERT = frozenset(("_local_scalar_dense", "_assert_tensor_metadata", "_assert_async", "_assert_scalar", "_print"))


def leaves(values: Any) -> list[Any]:
    """Of an operator's arguments or results. A rerun spends most of its time here if this is left to torch's pytree."""
    values = list(values.values()) if isinstance(values, dict) else values
    return [leaf for value in values for leaf in leaves(value)] if isinstance(values, tuple | list) else [values]


def converted(convert: Callable[[torch.Tensor], Any], args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """An operator's arguments, with `convert` applied to each tensor."""

    def each(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return [each(item) for item in value]
        return convert(value) if isinstance(value, torch.Tensor) else value

    return each(args), {name: each(value) for name, value in kwargs.items()}


def tensors(values: Any) -> list[torch.Tensor]:
    """The ordinary tensors among the values, without the empty ones."""
    found = (x for x in leaves(values) if isinstance(x, torch.Tensor))
    return [x for x in found if x.layout == torch.strided and not (x.is_quantized or x.is_nested) and x.numel()]


def floats(values: Any) -> list[torch.Tensor]:
    return [x for x in tensors(values) if x.is_floating_point()]


def is_random(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Attention is tagged as random for its dropout, which is mostly off."""
    if torch.Tag.nondeterministic_seeded not in func.tags:
        return False
    return "attention" not in func.__name__ or bool(by_name(func, args, kwargs).get("dropout_p"))


def by_name(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip((argument.name for argument in func._schema.arguments), args)) | kwargs


@cache
def _written_names(func: Any) -> list[str]:
    """Batch norm writes to its running statistics, though its schema doesn't say so."""
    return [a.name for a in func._schema.arguments if a.is_write or a.name.startswith("running_")]


def written_by(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    names = _written_names(func)
    return tensors([by_name(func, args, kwargs).get(name) for name in names]) if names else []


class ArithmeticMode(TorchDispatchMode):
    """Sends each operator that computes something to `run`, with its name less any trailing underscore."""

    supports_higher_order_operators = True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__.partition(".")[0].removesuffix("_"), kwargs or {}
        if isinstance(func, torch._ops.HigherOrderOperator) and name in PLAIN_OPERATORS and not kwargs:
            with self:
                return PLAIN_OPERATORS[name](*args)
        # A collective must run just once.
        if not isinstance(func, torch._ops.OpOverload) or "c10d" in func.namespace:
            return self.run_unseen(func, args, kwargs)
        if func.is_view or torch.Tag.inplace_view in func.tags or name in _INERT or "empty" in name:
            return func(*args, **kwargs)
        return self.run(func, name, args, kwargs)

    def run(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def run_unseen(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """For a collective or a higher-order operator, whose inside no mode sees."""
        return func(*args, **kwargs)
