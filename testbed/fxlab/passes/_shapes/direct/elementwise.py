"""Direct rules for the operators that work element by element, copies and casts among them."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from fxlab.passes._eager import plain_eager
from fxlab.passes._shapes.direct.results import (
    DTYPES,
    Itself,
    New,
    broadcast,
    contiguous,
    examples,
    is_contiguous,
    laid_out,
    require,
)
from fxlab.passes._shapes.layouts import NUMBER, elementwise_layout
from fxlab.passes._shapes.sizes import example_of
from fxlab.passes._shapes.specs import Spec

_KEEP_FORMAT = (None, torch.preserve_format)


@functools.lru_cache(maxsize=4096)
def _probed_dtype(callee: Any, args: Any, kwargs: Any, _default_dtype: torch.dtype) -> torch.dtype:
    """Runs the real operator on single elements, so that promotion and refusals are eager's own."""
    with plain_eager():
        values = [torch.ones((1,) * each[1], dtype=each[0]) if kind is Spec else each for kind, each in args]
        function = getattr(torch.Tensor, callee) if isinstance(callee, str) else callee
        return function(*values, **{name: value for name, _, value in kwargs}).dtype


def result_dtype(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.dtype:
    require(Spec not in map(type, kwargs.values()))
    # Types are in the key because 1, 1.0 and True are equal, and promote differently.
    positional: list[Any] = [
        (type(x), (x.dtype, min(len(x.sizes), 1)) if type(x) is Spec else example_of(x)) for x in args
    ]
    named: list[Any] = [(name, type(value), example_of(value)) for name, value in kwargs.items()]
    return _probed_dtype(callee, tuple(positional), tuple(named), torch.get_default_dtype())


def walked(operands: tuple[Any, ...], dtype: torch.dtype, uncast: int = 0) -> New:
    """The result of a kernel that walks these operands, and leaves the first `uncast` in their own dtype."""
    tensors = [operand for operand in operands if type(operand) is Spec]
    cast = tensors[uncast:]
    # Which operands a kernel casts first matters only for those that a cast would pack.
    is_uniform = all(x.dtype is cast[0].dtype for x in cast) and (
        not cast or dtype is cast[0].dtype or (dtype is torch.bool and float not in map(type, operands))
    )
    require(is_uniform or all(x.layout.is_dense() for x in cast))
    sizes = broadcast([x.sizes for x in tensors])
    layouts = [operand.layout if type(operand) is Spec else NUMBER for operand in operands]
    return laid_out(sizes, elementwise_layout(examples(sizes), layouts), dtype)


def unary(callee: Any, /, *args: Any, **kwargs: Any) -> New:
    """Any further arguments are settings, such as a slope."""
    require(type(args[0]) is Spec and Spec not in map(type, args[1:]))
    return walked(args[:1], result_dtype(callee, args, kwargs))


def binary(callee: Any, /, *args: Any, **kwargs: Any) -> New:
    """A number as the second operand becomes a tensor with no dimensions."""
    require(len(args) >= 2 and type(args[0]) is Spec and Spec not in map(type, args[2:]))
    return walked(args[:2], result_dtype(callee, args, kwargs))


def commutative(callee: Any, first: Any, second: Any, /, *args: Any, **kwargs: Any) -> New:
    if type(first) is Spec:
        return binary(callee, first, second, *args, **kwargs)
    require(type(second) is Spec and not args)
    return walked((second, first), result_dtype(callee, (first, second), kwargs))


def of_two_tensors(callee: Any, x: Spec, other: Spec, /) -> New:
    """With a number or nothing in second place, `min` and `max` are reductions."""
    require(type(other) is Spec)
    return binary(callee, x, other)


def power(callee: Any, base: Any, exponent: Any, /) -> New:
    if type(base) is not Spec:
        return contiguous(exponent.sizes, result_dtype(callee, (base, exponent), {}))
    return (binary if type(exponent) is Spec else unary)(callee, base, exponent)


def where(callee: Any, condition: Spec, chosen: Any, other: Any, /) -> New:
    require(not isinstance(callee, str) and condition.dtype is torch.bool)  # the method takes the condition second
    operands = condition, chosen, other
    return walked(operands, result_dtype(callee, operands, {}), uncast=1)


def masked_fill(callee: Any, x: Spec, mask: Spec, value: Any, /) -> New:
    return contiguous(broadcast([x.sizes, mask.sizes]), result_dtype(callee, (x, mask, value), {}))


def in_place(rule: Callable[..., New]) -> Callable[..., Itself]:
    def written(callee: Any, x: Spec, /, *args: Any, **kwargs: Any) -> Itself:
        # A write that starts a history changes the metadata of every alias too.
        needs_grad = torch.is_grad_enabled() and any(type(each) is Spec and each.requires_grad for each in (x, *args))
        require(not needs_grad or not x.is_leaf)
        require(x.layout.is_dense() and rule(callee, x, *args, **kwargs).sizes == x.sizes)
        return Itself(is_written=True)

    return written


def clone(x: Spec, /, *, memory_format: Any = None) -> New:
    if memory_format is torch.contiguous_format:
        return contiguous(x.sizes, x.dtype)
    require(memory_format in _KEEP_FORMAT)
    return laid_out(x.sizes, x.layout.copied(), x.dtype)


def into_a_copy(callee: Any, x: Spec, /, *args: Any, **kwargs: Any) -> New:
    """For a kernel that writes to `empty_like(x)`."""
    return clone(x)._replace(dtype=unary(callee, x, *args, **kwargs).dtype)


def make_contiguous(x: Spec, /, *, memory_format: Any = torch.contiguous_format) -> New | Itself:
    require(memory_format is torch.contiguous_format)
    return Itself() if is_contiguous(x) else contiguous(x.sizes, x.dtype)


def copy_to(
    x: Spec, /, *, dtype: Any = None, layout: Any = None, device: Any = None, memory_format: Any = None, **flags: Any
) -> New:
    require(flags.keys() <= {"non_blocking", "pin_memory"} and not flags.get("pin_memory"))
    require(layout in (None, torch.strided) and (device is None or torch.device(device) == x.device))
    require(dtype is None or dtype in DTYPES)
    return clone(x, memory_format=memory_format)._replace(dtype=dtype or x.dtype)


def to(x: Spec, /, *targets: Any, copy: bool = False, **options: Any) -> New | Itself:
    for target in targets:
        name = {torch.dtype: "dtype", torch.device: "device", str: "device"}[type(target)]
        require(name not in options)
        options[name] = target
    require(options.get("memory_format") in _KEEP_FORMAT)
    copied = copy_to(x, **options)
    return copied if copy or copied.dtype is not x.dtype else Itself()


def type_as(x: Spec, other: Spec, /) -> New | Itself:
    require(x.requires_grad or not other.requires_grad)  # no gradient reaches `other`
    return to(x, other.dtype)


def dropout(x: Spec, /, p: float = 0.5, training: bool = True, inplace: bool = False) -> Itself:
    require(type(p) in (int, float) and 0 <= p <= 1 and (training is False or p == 0))
    return Itself()
