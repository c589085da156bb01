"""Symbolic `meta["val"]` for an emitted graph."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext
from torch.utils._pytree import tree_map_only

from fxgen.program.calls import dynamic_dims
from fxgen.program.program import Program


class _Annotator(torch.fx.Interpreter):
    def __init__(self, gm: torch.fx.GraphModule, mode: FakeTensorMode) -> None:
        super().__init__(gm)
        self.mode = mode

    def fake(self, value: Any) -> Any:
        return self.mode.from_tensor(value, static_shapes=True) if isinstance(value, torch.Tensor) else value

    def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
        return self.fake(super().get_attr(target, args, kwargs))

    def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:
        layer = self.fetch_attr(target)
        state = {name: self.fake(value) for name, value in [*layer.named_parameters(), *layer.named_buffers()]}
        return torch.func.functional_call(layer, state, args, kwargs)

    def run_node(self, node: torch.fx.Node) -> Any:
        node.meta["val"] = value = super().run_node(node)
        return value


@contextmanager
def _quiet() -> Iterator[None]:
    """A ShapeEnv logs every symbol and guard, and pytest would print thousands of those lines under a failure."""
    # Torch hands records straight to this log's handlers, whatever the level.
    trace_log = logging.getLogger("torch.__trace")
    level, handlers = logging.root.manager.disable, trace_log.handlers
    trace_log.handlers = []
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(level)
        trace_log.handlers = handlers


@_quiet()
def annotated(program: Program, device: str) -> torch.fx.GraphModule:
    gm, example = program.graph(device), program.example(device)
    mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
    by_input = iter(dynamic_dims(program))

    def fake(value: torch.Tensor) -> Any:
        dims = next(by_input)
        kinds = [DimDynamic.DYNAMIC if dim in dims else DimDynamic.STATIC for dim in range(value.dim())]
        return mode.from_tensor(value, symbolic_context=StatelessSymbolicContext(dynamic_sizes=kinds))

    fakes = tree_map_only(torch.Tensor, fake, [*example.args, *example.kwargs.values()])
    with mode, enable_python_dispatcher():
        _Annotator(gm, mode).run(*fakes)
    gm.shape_env = mode.shape_env  # type: ignore[assignment]
    return gm
