"""Whether a graph is fit for the next pass: it lints, deep-copies, and its `meta["val"]` is true."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import fx

from fxlab.oracles.exceptions import from_exception
from fxlab.oracles.mismatch import Mismatch
from fxlab.oracles.observation import flatten
from fxlab.timing import timed


class _Visitor(fx.Interpreter):
    def __init__(self, gm: fx.GraphModule, visit: Callable[[fx.Node, Any], None]) -> None:
        super().__init__(gm)
        self.visit, self.extra_traceback = visit, False

    def run_node(self, node: fx.Node) -> Any:
        with timed("runs"):
            value = super().run_node(node)
        self.visit(node, value)
        return value


def each_value(gm: fx.GraphModule, inputs: Sequence[Any], visit: Callable[[fx.Node, Any], None]) -> None:
    """Runs the graph on its placeholders' values, showing `visit` each node's result as it is made."""
    torch.default_generator.manual_seed(0)
    _Visitor(gm, visit).run(*inputs, enable_io_processing=False)


def hint(size: Any) -> int | None:
    """A size's value in the example; None if it depends on data."""
    return size if isinstance(size, int) else size.node.hint


def _stale(node: fx.Node, value: Any) -> Iterator[Mismatch]:
    real = dict(flatten(value))
    for path, recorded in flatten(node.meta.get("val")):
        actual = real.get(path)
        if not isinstance(recorded, torch.Tensor) or not isinstance(actual, torch.Tensor):
            continue
        shape = [hint(size) for size in recorded.shape]
        fits = len(shape) == actual.dim() and all(size in (None, true) for size, true in zip(shape, actual.shape))
        if not fits or recorded.dtype != actual.dtype:
            message = (
                f'meta["val"]{path} of {node.name} is {recorded.dtype}{shape}, '
                f"but the node gives {actual.dtype}{list(actual.shape)}"
            )
            check = (
                f"for node, real in node_values(gm, inputs):\n"
                f"    if isinstance(real, {'(tuple, list)' if path else 'torch.Tensor'}) and 'val' in node.meta:\n"
                f"        recorded, real = node.meta['val']{path}, real{path}\n"
                f"        hints = [size if isinstance(size, int) else size.node.hint for size in recorded.shape]\n"
                f"        assert recorded.dtype == real.dtype and len(hints) == real.dim(), {message!r}\n"
                f"        assert all(size in (None, true) for size, true in zip(hints, real.shape)), {message!r}"
            )
            yield Mismatch("health", message, check, origin="stale meta")


def lint(gm: Any) -> Mismatch | None:
    try:
        if isinstance(gm, fx.GraphModule):
            gm.graph.lint()
    except Exception as error:
        return from_exception("health", "the graph fails lint:", error, check="gm.graph.lint()")
    return None


def _raised(gm: fx.GraphModule, inputs: Sequence[Any]) -> Exception | None:
    try:
        with timed("runs"), torch.no_grad():
            gm(*inputs)
    except Exception as error:
        return error
    return None


def health(gm: Any, inputs: Sequence[Any] | None) -> Iterator[Mismatch]:
    if not isinstance(gm, fx.GraphModule):
        return
    try:
        with timed("runs"):
            twin = copy.deepcopy(gm)
    except Exception as error:
        yield from_exception("health", "the graph can't be deep-copied:", error, check="copy.deepcopy(gm)")
    else:
        if inputs is not None and (raised := _raised(twin, inputs)) and not _raised(gm, inputs):
            yield from_exception(
                "health", "a deep copy of the graph raises", raised, check="copy.deepcopy(gm)(*inputs)"
            )
    found: list[Mismatch] = []
    if inputs is not None and any("val" in node.meta for node in gm.graph.nodes):
        try:
            with torch.no_grad():
                each_value(gm, inputs, lambda node, value: found.extend(_stale(node, value)))
        except Exception:
            # A graph that doesn't run is for the other oracles to report.
            return
    yield from found[:1]
