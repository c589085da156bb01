"""The operators whose fake strides can differ from eager's, each with the rule that its eager kernel follows."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from fxlab.passes._shapes.layouts import Layout, elementwise_layout, example_size, row_major


class Call(NamedTuple):
    func: torch._ops.OpOverload
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any
    position: int  # which of the operator's results this is

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(example_size, self.result.shape))


Rule = Callable[[Call], Layout | None]  # None keeps the fake strides
_SCALAR = Layout((), ())


def _contiguous(call: Call) -> Layout:
    return Layout.dense(call.sizes, row_major(call.result.dim()))


def _elementwise(call: Call, operands: Any = None) -> Layout | None:
    if operands is None:
        takes_numbers = torch._C._should_allow_numbers_as_tensors(call.func.overloadpacket.__name__)
        operands = [
            a for a in call.args[: 2 if takes_numbers else None] if takes_numbers or isinstance(a, torch.Tensor)
        ]
    tensors = [operand for operand in operands if isinstance(operand, torch.Tensor)]
    if not tensors or any(tensor.layout is not torch.strided for tensor in tensors):
        return None
    common = call.result.dtype
    if common is torch.bool or tensors[0].is_complex():
        common = functools.reduce(torch.promote_types, [t.dtype for t in tensors if t.dim()] or [common])

    def layout(operand: Any) -> Layout:
        if not isinstance(operand, torch.Tensor):
            return _SCALAR
        # On the CPU an operand of another dtype is first cast into a packed copy.
        is_cast = operand.dtype != common and call.result.fake_device.type == "cpu"
        return Layout.of(operand).copied() if is_cast else Layout.of(operand)

    return elementwise_layout(call.sizes, [layout(operand) for operand in operands])


def _like_input(call: Call) -> Layout | None:
    """As `empty_like` would lay it out."""
    if (
        call.kwargs.get("memory_format") not in (None, torch.preserve_format)
        or call.args[0].layout is not torch.strided
    ):
        return None
    layout = Layout.of(call.args[0])
    return layout.copied() if layout.sizes == call.sizes else None


_RULES: dict[str, Rule] = dict.fromkeys(
    "clone _to_copy empty_like zeros_like ones_like full_like rand_like randn_like randint_like".split(), _like_input
)


@functools.cache
def rule_for(func: Any) -> Rule | None:
    if not isinstance(func, torch._ops.OpOverload) or func.namespace != "aten" or func._schema.is_mutable:
        return None
    name = func.overloadpacket.__name__
    default = _elementwise if torch.Tag.pointwise in func.tags else None
    return _RULES.get(f"{name}.{func._overloadname}", _RULES.get(name, default))
