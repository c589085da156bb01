"""`insert_runtime_asserts` against `insert_deferred_runtime_asserts` and a recompile."""

from dataclasses import dataclass

import torch
from torch import Tensor, fx, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.fx.passes.runtime_assert import insert_deferred_runtime_asserts

from fxlab import passes
from fxlab.bench import workloads
from fxlab.bench.cases import REAL_MODELS, Contest, Point
from fxlab.bench.comparisons._shared import UNTOUCHED, in_place, run_time
from fxlab.bench.errors import WrongResult
from fxlab.bench.workloads import GraphWorkload

_ASSERTS_ON_A_MODEL = 10
_REFUSED = 7


class _Checked(nn.Module):
    """Runs a module, and checks each element of a vector of counts."""

    def __init__(self, module: nn.Module, asserts: int) -> None:
        super().__init__()
        self.module, self.asserts = module, asserts

    def forward(self, x: Tensor, counts: Tensor) -> tuple[Tensor, list[float]]:
        values = [counts[index].item() for index in range(self.asserts)]
        for value in values:
            torch._check(value != _REFUSED)
        return self.module(x), values


@dataclass(frozen=True)
class _Deferred(GraphWorkload):
    shape_env: ShapeEnv
    submodules: int

    def fresh(self) -> fx.GraphModule:
        graph_module = super().fresh()
        for index in range(self.submodules):
            graph_module.add_module(f"submodule_{index}", nn.Identity())
        return graph_module


def _capture(point: Point, submodules: int = 0) -> _Deferred:
    if isinstance(point.at, int):
        asserts, inner = point.at, workloads.Workload(nn.ReLU(), (torch.arange(3.0, device=point.device),))
    else:
        asserts, inner = _ASSERTS_ON_A_MODEL, workloads.blocks(point)
    module, args = _Checked(inner.module, asserts), (*inner.args, torch.arange(asserts, device=point.device) % _REFUSED)
    # Fake mode gives item() a symbol and defers the asserts, without the cost of symbolic sizes elsewhere.
    graph_module = make_fx(module, tracing_mode="fake", _allow_non_fake_inputs=True)(*args)
    shape_env = next(iter(graph_module.graph.nodes)).meta["val"].fake_mode.shape_env
    return _Deferred(module, args, graph_module, shape_env, submodules)


def _with_submodules(point: Point) -> _Deferred:
    return _capture(point, submodules=int(point.at))


def _ours(graph_module: fx.GraphModule, workload: _Deferred) -> None:
    passes.insert_runtime_asserts(graph_module, workload.shape_env)


def _theirs(graph_module: fx.GraphModule, workload: _Deferred) -> None:
    insert_deferred_runtime_asserts(graph_module, workload.shape_env, "benchmark")
    graph_module.recompile()


def _check(graph_module: fx.GraphModule, workload: _Deferred) -> str:
    x, counts = workload.args
    workload.check(graph_module(x, counts))
    for index in (0, len(counts) // 2, len(counts) - 1):
        broken = counts.clone()
        broken[index] = _REFUSED
        try:
            graph_module(x, broken)
        except (RuntimeError, AssertionError):
            continue
        raise WrongResult(f"the graph accepts an input that breaks check {index}")
    return f"{len(workload.graph_module.graph.nodes):,} nodes became {len(graph_module.graph.nodes):,}"


def _target(at: int | str) -> float | None:
    return 2 if isinstance(at, int) and at >= 100 else None


_INSERTERS = (in_place("fxlab", "subject", _ours, _check), in_place("PyTorch", "rival", _theirs, _check))

COMPARISONS = (
    Contest(
        "asserts",
        "Inserting runtime asserts",
        _capture,
        _INSERTERS,
        sizes=(25, 250, 2_500),  # four nodes each, once inserted
        unit="asserts",
        models=REAL_MODELS,
        target=_target,
    ),
    Contest(
        "asserts-run",
        "Running a graph with asserts",
        _capture,
        (*map(run_time, _INSERTERS), UNTOUCHED),
        sizes=(25, 250),
        unit="asserts",
        models=REAL_MODELS[:1],
        memory=False,
    ),
    Contest(
        "asserts-submodules",
        "Inserting runtime asserts: as many submodules as asserts",
        _with_submodules,
        _INSERTERS,
        sizes=(30, 100, 300),
        unit="asserts",
        target=_target,
    ),
)
