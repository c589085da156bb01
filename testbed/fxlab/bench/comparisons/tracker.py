"""`ModuleTracker` against PyTorch's, as time added to training steps."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.utils import module_tracker

from fxlab import tracing
from fxlab.bench import workloads
from fxlab.bench.cases import REAL_MODELS, Contender, Contest, Point, Prepare, TimedRound
from fxlab.bench.errors import WrongResult
from fxlab.bench.results import Role
from fxlab.bench.workloads import Workload, assert_same


@dataclass(frozen=True)
class _Training(Workload):
    steps: int = 1

    def inputs(self) -> list[Tensor]:
        """New leaves, so that no round inherits the hooks or gradients of another."""
        self.module.zero_grad()
        return [arg.clone().requires_grad_(arg.is_floating_point()) for arg in self.args]

    def train(self, tracker: Any, inputs: list[Tensor]) -> None:
        with tracker:
            for _ in range(self.steps):
                self.module(*inputs).square().mean().backward()

    def gradients(self) -> list[Tensor | None]:
        return [parameter.grad for parameter in self.module.parameters()]


def _one_step(point: Point) -> _Training:
    workload = workloads.linear_layers(point)
    return _Training(workload.module, workload.args)


def _many_steps(point: Point) -> _Training:
    workload = workloads.linear_layers(Point(2, point.device))
    return _Training(workload.module, workload.args, int(point.at))


def _check_names(tracker: Any, workload: _Training) -> None:
    """Every module that starts must find itself in `parents`."""
    root, seen = type(workload.module).__name__, []
    hooks = [
        module.register_forward_pre_hook(lambda *_, path=path: seen.append((path, set(tracker.parents))))
        for path, module in workload.module.named_modules(prefix=root)
    ]
    try:
        with tracker:
            workload.module(*workload.inputs())
    finally:
        for hook in hooks:
            hook.remove()
    for path, parents in seen:
        if not {"Global", root, path} <= parents:
            raise WrongResult(f"inside {path}, parents is {sorted(parents)}")


def _tracked(name: str, role: Role, make_tracker: Callable[[], Any]) -> Contender:
    def set_up(workload: _Training) -> Prepare:
        def check(_: None) -> None:
            gradients = workload.gradients()
            workload.train(nullcontext(), workload.inputs())
            assert_same(gradients, workload.gradients())
            if role != "control":
                _check_names(make_tracker(), workload)

        def prepare() -> TimedRound:
            inputs = workload.inputs()
            return TimedRound(lambda: workload.train(make_tracker(), inputs), check)

        return prepare

    return Contender(name, role, set_up)


_TRACKERS = (
    _tracked("fxlab", "subject", lambda: tracing.ModuleTracker()),
    _tracked("PyTorch", "rival", module_tracker.ModuleTracker),
    _tracked("no tracker", "control", nullcontext),
)

COMPARISONS = (
    Contest(
        "tracker",
        "Tracking a training step",
        _one_step,
        _TRACKERS,
        sizes=(50, 500, 5_000),
        unit="layers",
        models=REAL_MODELS,
        target=lambda at: 5 if at == 500 else None,
        seconds=1.5,  # a difference of two times needs more rounds than a time
    ),
    Contest(
        "tracker-steps",
        "Tracking many steps on a reused input in one context",
        _many_steps,
        _TRACKERS,
        sizes=(100, 300, 1_000),
        unit="steps",
    ),
)
