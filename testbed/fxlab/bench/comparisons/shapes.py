"""`propagate_shapes` against `ShapeProp`, in each mode."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
from torch import fx
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.fx.passes.shape_prop import ShapeProp

from fxlab import passes
from fxlab.bench import workloads
from fxlab.bench.cases import REAL_MODELS, Contender, Contest, FewerModels, Point, Prepare, TimedRound
from fxlab.bench.comparisons._shared import in_place
from fxlab.bench.errors import WrongResult
from fxlab.bench.workloads import GraphWorkload, Workload
from fxlab.models import ARCHITECTURES, REAL_DEPTH

Mode = Literal["real", "fake", "symbolic"]

FAKE_MODES: dict[Mode, Callable[[], FakeTensorMode | None]] = {
    "real": lambda: None,
    "fake": FakeTensorMode,
    "symbolic": lambda: FakeTensorMode(shape_env=ShapeEnv()),
}
_TRANSFORMER_TARGETS: dict[Mode, float] = {"real": 1, "fake": 8, "symbolic": 4}
_REAL_DEPTH_TARGETS: dict[Mode, float] = {"fake": 15, "symbolic": 8}


class _IntoLayers(fx.Tracer):
    def is_leaf_module(self, module: torch.nn.Module, name: str) -> bool:
        return False


def _any_batch_size(workload: Workload) -> Any:
    # A key-value cache has five dimensions, and its layers come before the batch.
    each = tuple({int(x.dim() == 5): torch.export.Dim.AUTO} for x in workload.args)
    return (each,) if inspect.getfullargspec(workload.module.forward).varargs else each


def _bare(workload: Workload, graph_module: fx.GraphModule) -> GraphWorkload:
    """With no metadata that a contender could reuse."""
    graph_module.graph.set_codegen(fx.graph.CodeGen())
    for node in graph_module.graph.nodes:
        node.meta = {}
    return GraphWorkload(workload.module, workload.args, graph_module)


def exported_graph(workload: Workload) -> GraphWorkload:
    exported = torch.export.export(workload.module, workload.args, dynamic_shapes=_any_batch_size(workload))
    return _bare(workload, exported.module(check_guards=False))


def _bare_graph(workload: Workload, point: Point) -> GraphWorkload:
    """A graph with no batch size baked in."""
    if isinstance(point.at, int):
        return _bare(workload, fx.GraphModule(workload.module, _IntoLayers().trace(workload.module)))
    return exported_graph(workload)


def _blocks(point: Point) -> GraphWorkload:
    return _bare_graph(workloads.blocks(point), point)


def _widening(point: Point) -> GraphWorkload:
    return _bare_graph(workloads.widening(point), point)


def _two_layers(point: Point) -> GraphWorkload:
    return _bare_graph(workloads.architecture(point, 2), point)


def _real_depth(point: Point) -> GraphWorkload:
    return _bare_graph(workloads.architecture(point, REAL_DEPTH[str(point.at)]), point)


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


def _check(mode: Mode, graph_module: fx.GraphModule, workload: GraphWorkload) -> str:
    """The recorded shapes against a run on the workload's own weights."""
    workload.check(_AgainstRealRun(workload.graph_module, graph=graph_module.graph).run(*workload.args))
    first = graph_module.graph.find_nodes(op="placeholder")[0]
    if mode == "symbolic" and not isinstance(first.meta["tensor_meta"].shape[0], torch.SymInt):
        raise WrongResult("the batch size is not symbolic")
    return f"{len(graph_module.graph.nodes):,} nodes"


def _contenders(mode: Mode) -> tuple[Contender, ...]:
    def ours(graph_module: fx.GraphModule, workload: GraphWorkload) -> None:
        passes.propagate_shapes(graph_module, workload.args, mode=mode)

    def theirs(graph_module: fx.GraphModule, workload: GraphWorkload) -> None:
        ShapeProp(graph_module, FAKE_MODES[mode]()).propagate(*workload.args)

    check = partial(_check, mode)
    return in_place("fxlab", "subject", ours, check), in_place("ShapeProp", "rival", theirs, check)


def _with_fake_weights(workload: GraphWorkload, fake_mode: Any) -> fx.GraphModule:
    weights = (*workload.graph_module.parameters(), *workload.graph_module.buffers())
    fakes = {id(weight): fake_mode.from_tensor(weight, static_shapes=True) for weight in weights}
    return copy.deepcopy(workload.fresh(), fakes)


def _on_fake_weights(mode: Mode) -> tuple[Contender, ...]:
    """Each round has a new fake mode and weights of that mode, made off the clock."""

    def ours(graph_module: fx.GraphModule, fake_mode: Any, args: Any) -> None:
        passes.propagate_shapes(graph_module, args, mode=mode, fake_mode=fake_mode)

    def theirs(graph_module: fx.GraphModule, fake_mode: Any, args: Any) -> None:
        ShapeProp(graph_module, fake_mode).propagate(*args)

    def set_up(apply: Callable[..., None], workload: GraphWorkload) -> Prepare:
        def prepare() -> TimedRound:
            fake_mode = FAKE_MODES[mode]()
            graph_module = _with_fake_weights(workload, fake_mode)
            run = partial(apply, graph_module, fake_mode, workload.args)
            return TimedRound(run, lambda _: _check(mode, graph_module, workload))

        return prepare

    return Contender("fxlab", "subject", partial(set_up, ours)), Contender(
        "ShapeProp", "rival", partial(set_up, theirs)
    )


def _repeated(mode: Mode) -> Contest:
    def target(at: int | str) -> float | None:
        return _TRANSFORMER_TARGETS[mode] if at == "transformer-encoder" or mode == "real" else None

    title = f"Shape propagation, {mode}"
    return Contest(f"shapes-{mode}", title, _blocks, _contenders(mode), models=REAL_MODELS, target=target)


def _unrepeated(mode: Mode) -> Contest:
    name, title = f"shapes-{mode}-unrepeated", f"Shape propagation, {mode}, with no repeated structure"
    sizes = (30, 300) if mode == "symbolic" else (100, 1_000)
    return Contest(name, title, _widening, _contenders(mode), sizes=sizes, target=lambda at: 1)


_on_architectures = partial(Contest, sizes=(), models=tuple(ARCHITECTURES), memory=False)


def _at_two_layers(mode: Mode) -> Contest:
    name, title = f"shapes-{mode}-two-layers", f"Shape propagation, {mode}, on architectures at two layers"
    fewer: FewerModels = ("small", ("llama-decode",)), ("medium", ("llama", "vit"))
    return _on_architectures(name, title, _two_layers, _contenders(mode), fewer_models=fewer, target=lambda at: 4)


def _at_real_depth(mode: Mode) -> Contest:
    name, title = f"shapes-{mode}-real-depth", f"Shape propagation, {mode}, on architectures at their real depth"
    fewer: FewerModels = ("small", ("gpt2",)), ("medium", ())
    aim = _REAL_DEPTH_TARGETS[mode]
    return _on_architectures(
        name, title, _real_depth, _on_fake_weights(mode), fewer_models=fewer, target=lambda at: aim
    )


COMPARISONS = (
    *map(_repeated, FAKE_MODES),
    *map(_unrepeated, FAKE_MODES),
    *map(_at_two_layers, _REAL_DEPTH_TARGETS),
    *map(_at_real_depth, _REAL_DEPTH_TARGETS),
)
