"""Two ways to time a transformation: what it costs, and what its result costs to run."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fxlab.bench.cases import Contender, Prepare, TimedRound
from fxlab.bench.results import Role
from fxlab.bench.workloads import GraphWorkload, Workload


def in_place(name: str, role: Role, apply: Callable[..., Any], check: Callable[..., str | None]) -> Contender:
    """Times `apply(graph_module, workload)` on a fresh graph. `check` gets the same two afterwards."""

    def set_up(workload: GraphWorkload) -> Prepare:
        def prepare() -> TimedRound:
            graph_module = workload.fresh()

            def run() -> Any:
                apply(graph_module, workload)
                return graph_module

            return TimedRound(run, lambda result: check(result, workload))

        return prepare

    return Contender(name, role, set_up)


def calling(function: Callable[..., Any], workload: Workload) -> Prepare:
    return lambda: TimedRound(lambda: function(*workload.args), workload.check)


def run_time(contender: Contender, role: Role | None = None) -> Contender:
    """Times a call of what `contender` produces."""

    def set_up(workload: Workload) -> Prepare:
        trial = contender.set_up(workload)()
        product = trial.run()
        trial.check(product)
        return calling(product, workload)

    return replace(contender, role=role or contender.role, set_up=set_up)


UNTOUCHED = Contender("untouched graph", "reference", lambda workload: calling(workload.graph_module, workload))
