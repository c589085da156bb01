"""Putting off code generation. A pass manager recompiles a graph five times or more, and most sketches never run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch.fx import GraphModule

_recompile, _code = GraphModule.recompile, GraphModule.code


def _forward(gm: GraphModule, *args: Any, **kwargs: Any) -> Any:
    _recompile(gm)
    return gm.forward(*args, **kwargs)


def _recompile_later(gm: GraphModule) -> None:
    # An unlifted module reads these before its `forward` runs.
    if call := getattr(gm.graph._codegen, "pytree_info", None):
        gm._in_spec, gm._out_spec = call.in_spec, call.out_spec
    # Each GraphModule has a class of its own.
    type(gm).forward = _forward


def _fresh_code(gm: GraphModule) -> str:
    return _recompile(gm).src


@contextmanager
def code_on_demand() -> Iterator[None]:
    GraphModule.recompile, GraphModule.code = _recompile_later, property(_fresh_code)  # type: ignore[assignment,method-assign]
    try:
        yield
    finally:
        GraphModule.recompile, GraphModule.code = _recompile, _code  # type: ignore[method-assign]
