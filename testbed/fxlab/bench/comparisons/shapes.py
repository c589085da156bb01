"""`propagate_shapes` against `ShapeProp`, in each mode."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import fx
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.fx.passes.shape_prop import ShapeProp

from fxlab import passes
from fxlab.bench import workloads
from fxlab.bench.cases import REAL_MODELS, Comparison, Contender, Point
from fxlab.bench.comparisons._shared import in_place
from fxlab.bench.errors import WrongResult
from fxlab.bench.workloads import Captured, Workload

Mode = Literal["real", "fake", "symbolic"]

_FAKE_MODES: dict[Mode, Callable[[], FakeTensorMode | None]] = {
    "real": lambda: None,
    "fake": FakeTensorMode,
    "symbolic": lambda: FakeTensorMode(shape_env=ShapeEnv()),
}
_TRANSFORMER_TARGETS: dict[Mode, float] = {"real": 1, "fake": 8, "symbolic": 4}


class _IntoLayers(fx.Tracer):
    def is_leaf_module(self, module: torch.nn.Module, name: str) -> bool:
        return False


def _bare_graph(workload: Workload, point: Point) -> Captured:
    """A graph with no batch size baked in, and no metadata that a contender could reuse."""
    module, args = workload.module, workload.args
    if isinstance(point.at, int):
        graph_module = fx.GraphModule(module, _IntoLayers().trace(module))
    else:
        exported = torch.export.export(module, args, dynamic_shapes=({0: torch.export.Dim.AUTO},))
        graph_module = exported.module(check_guards=False)
    graph_module.graph.set_codegen(fx.graph.CodeGen())
    for node in graph_module.graph.nodes:
        node.meta = {}
    return Captured(module, args, graph_module)


def _blocks(point: Point) -> Captured:
    return _bare_graph(workloads.blocks(point), point)


def _widening(point: Point) -> Captured:
    return _bare_graph(workloads.widening(point), point)


class _AgainstRealRun(fx.Interpreter):
    def run_node(self, node: fx.Node) -> Any:
        value = super().run_node(node)
        if isinstance(value, torch.Tensor):
            if (meta := node.meta.get("tensor_meta")) is None:
                raise WrongResult(f"{node.name} has no tensor_meta")
            shape = [size.node.hint if isinstance(size, torch.SymInt) else size for size in meta.shape]
            if (shape, meta.dtype) != (list(value.shape), value.dtype):
                raise WrongResult(f"{node.name} is {value.dtype} {list(value.shape)}, not {meta.dtype} {shape}")
        return value


def _contenders(mode: Mode) -> tuple[Contender, ...]:
    def ours(graph_module: fx.GraphModule, workload: Captured) -> None:
        passes.propagate_shapes(graph_module, workload.args, mode=mode)

    def theirs(graph_module: fx.GraphModule, workload: Captured) -> None:
        ShapeProp(graph_module, _FAKE_MODES[mode]()).propagate(*workload.args)

    def check(graph_module: fx.GraphModule, workload: Captured) -> str:
        workload.check(_AgainstRealRun(graph_module).run(*workload.args))
        (inputs,) = graph_module.graph.find_nodes(op="placeholder")
        if mode == "symbolic" and not isinstance(inputs.meta["tensor_meta"].shape[0], torch.SymInt):
            raise WrongResult("the batch size is not symbolic")
        return f"{len(graph_module.graph.nodes):,} nodes"

    return in_place("fxlab", "subject", ours, check), in_place("ShapeProp", "rival", theirs, check)


def _repeated(mode: Mode) -> Comparison:
    def target(at: int | str) -> float | None:
        return _TRANSFORMER_TARGETS[mode] if at == "transformer-encoder" or mode == "real" else None

    title = f"Shape propagation, {mode}"
    return Comparison(f"shapes-{mode}", title, _blocks, _contenders(mode), models=REAL_MODELS, target=target)


def _unrepeated(mode: Mode) -> Comparison:
    name, title = f"shapes-{mode}-unrepeated", f"Shape propagation, {mode}, with no repeated structure"
    sizes = (30, 300) if mode == "symbolic" else (100, 1_000)
    return Comparison(name, title, _widening, _contenders(mode), sizes=sizes, target=lambda at: 1)


COMPARISONS = (*map(_repeated, _FAKE_MODES), *map(_unrepeated, _FAKE_MODES))
