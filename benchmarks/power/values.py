"""What a node's arguments and `meta["val"]` say. Nothing here adds a guard."""

from operator import attrgetter
from typing import Any, TypeGuard

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

WIDE_FLOATS = (torch.float32, torch.float64)
FLOATS = (torch.float16, torch.bfloat16, *WIDE_FLOATS)
INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


def val(operand: Any) -> Any:
    """A node's example value; any other operand stands for itself."""
    return operand.meta.get("val") if isinstance(operand, Node) else operand


def arg(node: Any, name: str) -> Any:
    """An ATen call's argument by its name in the schema, however it was passed."""
    for position, parameter in enumerate(node.target._schema.arguments):
        if parameter.name == name:
            return node.args[position] if position < len(node.args) else node.kwargs.get(name, parameter.default_value)
    raise KeyError(f"{node.target} has no argument {name!r}")


def attribute(gm: Any, node: Node) -> Any:
    return attrgetter(str(node.target))(gm)


def layer_type(gm: Any, node: Any) -> type | None:
    """Of the module that the node calls. A module with hooks may do anything."""
    layer = attribute(gm, node) if isinstance(node, Node) and node.op == "call_module" else None
    return None if layer is None or layer._forward_hooks or layer._forward_pre_hooks else type(layer)


def is_tensor(operand: Any) -> bool:
    return isinstance(val(operand), torch.Tensor)


def is_number(operand: Any) -> TypeGuard[float]:
    return type(operand) in (int, float)


def is_moderate(operand: Any) -> TypeGuard[float]:
    """A number that, like its reciprocal, is an ordinary value in every float type."""
    return is_number(operand) and 1e-4 < abs(operand) < 1e4


def rank(operand: Any) -> int:
    return val(operand).dim()


def same_dtype(*operands: Any, among: tuple[torch.dtype, ...] = (*FLOATS, *INTEGERS, torch.bool)) -> bool:
    dtypes = {val(operand).dtype if is_tensor(operand) else None for operand in operands}
    return len(dtypes) == 1 and dtypes <= set(among)


def known_equal(left: Any, right: Any) -> bool:
    return len(left) == len(right) and all(statically_known_true(a == b) for a, b in zip(left, right))


def same_shape(left: Any, right: Any) -> bool:
    return known_equal(val(left).shape, val(right).shape)


def is_static(*sizes: Any) -> bool:
    return all(type(size) is int for size in sizes)


def is_nonempty(operand: Any) -> bool:
    return all(statically_known_true(size > 0) for size in val(operand).shape)


def hint(size: Any) -> int:
    """The size in the example that was traced."""
    return size.node.hint if isinstance(size, torch.SymInt) else size


def reduced_dims(node: Node) -> list[int]:
    """The non-negative dims that a reduction covers; naming none means all."""
    ndim = rank(node.args[0])
    return [dim % ndim for dim in arg(node, "dim") or range(ndim)] if ndim else []
