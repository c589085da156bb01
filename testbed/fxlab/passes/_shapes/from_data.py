"""Answering from a real run the nodes that can't run without data. Whatever could depend on data is left unknown."""

import re
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._subclasses import fake_tensor
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils._python_dispatch import _disable_current_modes

from fxlab.passes._shapes.layouts import Layout, Order, dense_strides
from fxlab.passes._shapes.real import run_real
from fxlab.passes._shapes.standins import NeedsData, computed_from, is_plain
from fxlab.passes._shapes.symbols import unknown_number, unknown_size
from fxlab.passes._shapes.trees import NUMBER_TYPES, instances, map_instances
from fxlab.passes._shapes.walker import Hook, ShapeError

_ERRORS = (
    NeedsData,
    GuardOnDataDependentSymNode,
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
    fake_tensor.UnsupportedOperatorException,
)
# Torch raises these with no class of their own.
_MESSAGES = re.compile(
    r"access data pointer|data is not allocated|\.numpy\(\) is not supported|no fake impl|symbolic sizes"
)


def lacks_data(error: Exception) -> bool:
    """As opposed to an error that eager would raise too, for which a model too large for memory mustn't be run."""
    return isinstance(error, _ERRORS) or bool(_MESSAGES.search(str(error)))


class _Outline(NamedTuple):
    order: Order | None  # None unless the tensor is plain and has no gaps
    sizes: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device
    requires_grad: bool

    @staticmethod
    def of(tensor: torch.Tensor) -> "_Outline":
        layout = Layout.of(tensor) if is_plain(tensor) else None
        order = layout.order() if layout is not None and layout.is_dense() else None
        return _Outline(
            order, () if layout is None else layout.sizes, tensor.dtype, tensor.device, tensor.requires_grad
        )


class RealRun:
    """Made when it is first asked about a node."""

    def __init__(self, gm: fx.GraphModule, inputs: list[Any]) -> None:
        self._gm, self._inputs = gm, inputs
        self._grad_enabled = torch.is_grad_enabled()

    @cached_property
    def _outlines(self) -> dict[fx.Node, Any]:
        outlines: dict[fx.Node, Any] = {}
        tensors = *instances(torch.Tensor, self._inputs), *self._gm.parameters(), *self._gm.buffers()
        if any(isinstance(each, fake_tensor.FakeTensor) or each.is_meta for each in tensors):
            return outlines
        hook = Hook(lambda node, value: outlines.setdefault(node, map_instances(torch.Tensor, _Outline.of, value)))
        try:
            with _disable_current_modes(), torch.set_grad_enabled(self._grad_enabled):
                run_real(self._gm, self._inputs, hook)
        except ShapeError:
            pass  # the fake run reports its own error when it gets that far
        return outlines

    def knows(self, node: fx.Node) -> bool:
        return node in self._outlines and all(x.order is not None for x in instances(_Outline, self._outlines[node]))

    def result(self, node: fx.Node, operands: list[torch.Tensor], shape_env: Any) -> Any:
        def size(real: int) -> Any:
            return 1 if real == 1 else unknown_size(shape_env)  # torch would take an unknown size never to broadcast

        def unknown(value: Any) -> Any:
            if isinstance(value, torch.Size):
                return torch.Size(map(size, value))
            if not isinstance(value, _Outline):
                return unknown_number(shape_env, value)
            assert value.order is not None
            sizes = list(map(size, value.sizes))
            made = torch.empty_strided(sizes, dense_strides(sizes, value.order), dtype=value.dtype, device=value.device)
            return computed_from(made, [*operands, torch.empty(0, requires_grad=True)]) if value.requires_grad else made

        return map_instances((_Outline, torch.Size, *NUMBER_TYPES), unknown, self._outlines[node])
