"""The `meta["val"]` that a graph came with: whether a run bears it out, and inputs that keep its symbols."""

from collections.abc import Iterable
from typing import Any

import sympy
import torch
from torch import fx, nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.fx.passes.shape_prop import TensorMetadata

from fxlab.passes._shapes.layouts import Layout, symbolic_strides
from fxlab.passes._shapes.standins import is_plain
from fxlab.passes._shapes.trees import SYM_TYPES, instances
from fxlab.passes._shapes.walker import Walker


def fake_mode_of(gm: fx.GraphModule) -> FakeTensorMode | None:
    """That of the inputs' values, if it can hold symbols."""
    values = instances(FakeTensor, [node.meta.get("val") for node in gm.graph.find_nodes(op="placeholder")])
    return next((each.fake_mode for each in values if each.fake_mode.shape_env is not None), None)


def _example(number: Any) -> Any:
    """None if it depends on data."""
    return number.node.hint if isinstance(number, SYM_TYPES) else number


class Agreement:
    """Holds values to one run. Each symbol stands for the number that it first meets."""

    def __init__(self, run: Walker) -> None:
        self._run = run
        self._numbers: dict[Any, Any] = {}  # by expression

    def first_dissent(self, values: Iterable[tuple[fx.Node, Any]]) -> fx.Node | None:
        return next((node for node, value in values if value is not None and not self._holds(node, value)), None)

    def _holds(self, node: fx.Node, value: Any) -> bool:
        note = self._run.notes.get(node)
        if note is None or (note["tensor_meta"] is None and note["type"] in (None, torch.Tensor, tuple, list)):
            return True  # it didn't run, or gave something else each time
        if node in self._run.integers:
            # A child's integer may differ from round to round, and only the last is known.
            return isinstance(value, (int, *SYM_TYPES)) and self._number(value, self._run.integers[node])
        return self._value(value, note["tensor_meta"])

    def _value(self, value: Any, meta: Any) -> bool:
        if isinstance(value, torch.Tensor) or isinstance(meta, TensorMetadata):
            return isinstance(value, torch.Tensor) and isinstance(meta, TensorMetadata) and self._tensor(value, meta)
        if isinstance(value, dict) and isinstance(meta, dict):
            value, meta = list(value.values()), list(meta.values())
        if isinstance(value, (tuple, list)) and isinstance(meta, (tuple, list)):
            return len(value) == len(meta) and all(map(self._value, value, meta))
        return True

    def _tensor(self, value: torch.Tensor, meta: TensorMetadata) -> bool:
        shape = value.shape
        if value.dtype != meta.dtype or len(shape) != len(meta.shape) or not all(map(self._number, shape, meta.shape)):
            return False
        sizes = list(map(_example, meta.shape))
        if not meta.stride or 0 in sizes or value.layout is not torch.strided:
            return True
        return all(size == 1 or self._number(*pair) for size, *pair in zip(sizes, value.stride(), meta.stride))

    def _number(self, old: Any, new: Any) -> bool:
        if type(old) is int and type(new) is int:
            return old == new
        if (new := _example(new)) is None:
            return isinstance(old, SYM_TYPES) and bool(free_unbacked_symbols(old.node._expr))
        if not isinstance(old, SYM_TYPES):
            return old == new
        expr = old.node.expr
        if expr not in self._numbers:
            known = {each: sympy.sympify(self._numbers[each]) for each in expr.free_symbols if each in self._numbers}
            if len(known) < len(expr.free_symbols):
                self._numbers[expr] = new
            else:
                self._numbers[expr] = (bool if isinstance(old, torch.SymBool) else int)(expr.xreplace(known))
        return self._numbers[expr] == new


def fake_inputs(gm: fx.GraphModule, inputs: list[Any], mode: FakeTensorMode, *, keep_symbols: bool) -> list[Any]:
    """The inputs as fake tensors with their own layouts, and either their own sizes or the placeholders'."""
    olds = [node.meta.get("val") if keep_symbols else None for node in gm.graph.find_nodes(op="placeholder")]
    return [_fake(value, old, mode) for value, old in zip(inputs, olds)]


def _fake(value: Any, old: Any, mode: FakeTensorMode) -> Any:
    if not isinstance(value, torch.Tensor):
        return old if isinstance(old, SYM_TYPES) else value
    is_symbolic = isinstance(old, torch.Tensor) and old._has_symbolic_sizes_strides
    if not is_symbolic and (type(value) is not torch.Tensor or not is_plain(value)):
        return old if isinstance(old, FakeTensor) and not isinstance(value, nn.Parameter) else value
    sizes, layout = old.shape if is_symbolic else value.shape, Layout.of(value)
    strides = symbolic_strides(sizes, layout) if layout.is_dense() else layout.strides
    if is_symbolic and Layout.of(old) == layout:
        strides = old.stride()
    with mode, mode.shape_env.suppress_guards():  # type: ignore[union-attr]
        fake = torch.empty_strided(sizes, strides, dtype=value.dtype, device=value.device)
        return fake.requires_grad_(value.requires_grad) if value.is_leaf else fake.requires_grad_().clone()
