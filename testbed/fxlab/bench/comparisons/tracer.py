"""`trace` against `make_fx` in real mode and `torch.jit.trace`."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from fxlab import tracing
from fxlab.bench import workloads
from fxlab.bench.cases import REAL_MODELS, Contender, Contest, Prepare, TimedRound
from fxlab.bench.comparisons._shared import calling, run_time
from fxlab.bench.errors import Unavailable
from fxlab.bench.results import Role
from fxlab.bench.workloads import Workload


def _jit_trace(module: nn.Module, args: tuple[Any, ...]) -> Any:
    trace = getattr(getattr(torch.jit, "_trace", None), "trace", None)
    if trace is None:
        raise Unavailable("this torch has no jit.trace")
    return trace(module, args, check_trace=False)


def _tracer(name: str, role: Role, trace: Callable[[nn.Module, tuple[Any, ...]], Any]) -> Contender:
    def set_up(workload: Workload) -> Prepare:
        def run() -> Any:
            with warnings.catch_warnings(action="ignore"):  # the real models branch on sizes
                return trace(workload.module, workload.args)

        def check(traced: Any) -> None:
            # Other values than those traced, or a tracer could win by recording the answer.
            other = Workload(workload.module, tuple(arg.flip(0) for arg in workload.args))
            other.check(traced(*other.args))

        return lambda: TimedRound(run, check)

    return Contender(name, role, set_up)


_TRACERS = (
    _tracer("fxlab", "subject", lambda module, args: tracing.trace(module, args)),
    _tracer("make_fx", "rival", workloads.real_make_fx),
    _tracer("jit.trace", "reference", _jit_trace),
)
_EAGER = Contender("eager", "reference", lambda workload: calling(workload.module, workload))

COMPARISONS = (
    Contest("trace", "Tracing", workloads.make_fx_blocks, _TRACERS, models=REAL_MODELS, target=lambda at: 4),
    Contest(
        "trace-run",
        "Running a traced graph",
        workloads.make_fx_blocks,
        (*map(run_time, _TRACERS), _EAGER),
        sizes=(1_000,),
        models=REAL_MODELS,
        memory=False,
    ),
)
