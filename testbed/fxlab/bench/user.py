"""The comparisons that `fxlab bench` makes of a user's pass."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn

from fxlab.bench import workloads
from fxlab.bench.cases import REAL_MODELS, Comparison, Contender, Point, Prepare, Trial, built
from fxlab.bench.comparisons._shared import calling
from fxlab.bench.errors import Unavailable, one_line
from fxlab.bench.workloads import Workload


@dataclass(frozen=True)
class TimedPass:
    """A pass in the steps that a benchmark must keep apart. Only `apply` is timed."""

    name: str
    capture: Callable[[nn.Module, tuple[Any, ...]], Any]  # once a workload
    apply: Callable[[Any, tuple[Any, ...]], Any]  # on a fresh copy; returns the result, to be called like the module
    fresh: Callable[[Any], Any] = copy.deepcopy
    runnable: Callable[[Any], Callable[..., Any]] = lambda graph: graph


def _nodes(graph: Any) -> int | None:
    return len(graph.graph.nodes) if hasattr(graph, "graph") else None


def comparisons(timed: TimedPass) -> tuple[Comparison, ...]:
    """What the pass costs, and what it does to the graph's run time."""

    def capture(point: Point) -> tuple[Workload, Any]:
        workload = built(workloads.blocks, point)
        try:
            return workload, timed.capture(workload.module, workload.args)
        except Exception as error:
            raise Unavailable(f"capture failed, through no fault of the pass: {one_line(error)}") from error

    def set_up(captured: tuple[Workload, Any]) -> Prepare:
        workload, graph = captured

        def check(result: Any) -> str | None:
            workload.check(timed.runnable(result)(*workload.args))
            before, after = _nodes(graph), _nodes(result)
            return f"{before:,} nodes became {after:,}" if before and after else None

        def prepare() -> Trial:
            fresh, args = timed.fresh(graph), copy.deepcopy(workload.args)
            return Trial(lambda: timed.apply(fresh, args), check)

        return prepare

    def after(captured: tuple[Workload, Any]) -> Prepare:
        return calling(timed.runnable(set_up(captured)().run()), captured[0])

    def before(captured: tuple[Workload, Any]) -> Prepare:
        return calling(timed.runnable(timed.fresh(captured[1])), captured[0])

    return (
        Comparison(
            timed.name,
            f"What {timed.name} costs",
            capture,
            (Contender(timed.name, "subject", set_up),),
            sizes=(100, 300, 1_000, 10_000),
            models=REAL_MODELS,
        ),
        Comparison(
            f"{timed.name}-run",
            f"Running a graph after {timed.name}",
            capture,
            (Contender("after the pass", "subject", after), Contender("untouched graph", "reference", before)),
            sizes=(1_000,),
            models=REAL_MODELS,
            memory=False,
        ),
    )
