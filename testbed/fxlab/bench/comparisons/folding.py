"""`fold_constants` against export's and Inductor's `constant_fold`."""

from torch import fx

from fxlab import passes
from fxlab.bench import workloads
from fxlab.bench.cases import REAL_MODELS, Contest, Point
from fxlab.bench.comparisons._shared import UNTOUCHED, in_place, run_time
from fxlab.bench.errors import WrongResult
from fxlab.bench.workloads import GraphWorkload
from fxlab.subjects import torch_folding


def _export_fold(graph_module: fx.GraphModule, _: GraphWorkload) -> None:
    torch_folding.export_constant_fold(graph_module)


def _inductor_fold(graph_module: fx.GraphModule, _: GraphWorkload) -> None:
    from torch._inductor.constant_folding import constant_fold

    constant_fold(graph_module)


def _calls(graph_module: fx.GraphModule) -> int:
    return sum(node.op == "call_function" for node in graph_module.graph.nodes)


def _check(folded: fx.GraphModule, workload: GraphWorkload) -> str:
    workload.check(folded(*workload.args))
    before, after = _calls(workload.graph_module), _calls(folded)
    if after >= before and workload.graph_module.meta.get("foldable"):
        raise WrongResult("nothing was folded")
    return f"{before:,} calls became {after:,}"


def _foldable(workload: workloads.Workload, point: Point) -> GraphWorkload:
    captured = workloads.aten_graph(workload)
    captured.graph_module.meta["foldable"] = isinstance(point.at, int)
    return captured


def _blocks(point: Point) -> GraphWorkload:
    return _foldable(workloads.make_fx_blocks(point), point)


def _wide_cat(point: Point) -> GraphWorkload:
    return _foldable(workloads.wide_cat(point), point)


_FOLDERS = (
    in_place("fxlab", "subject", lambda graph_module, _: passes.fold_constants(graph_module), _check),
    in_place("export", "rival", _export_fold, _check),
    in_place("Inductor", "rival", _inductor_fold, _check),
)

COMPARISONS = (
    Contest(
        "fold",
        "Constant folding",
        _blocks,
        _FOLDERS,
        models=REAL_MODELS,
        target=lambda at: 2 if isinstance(at, int) and at >= 1_000 else None,
    ),
    Contest(
        "fold-run",
        "Running a folded graph",
        _blocks,
        (*map(run_time, _FOLDERS), UNTOUCHED),
        sizes=(1_000,),
        models=REAL_MODELS,
        memory=False,
    ),
    Contest(
        "fold-wide-cat",
        "Constant folding: many constants into one cat",
        _wide_cat,
        _FOLDERS,
        sizes=(100, 1_000),
        unit="constants",
        target=lambda at: 2 if at == 1_000 else None,
    ),
)
