"""The programs that a user's pass is timed on: those on which it fires, and real models."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn

from fxgen import Program
from fxgen.toolkit import Leaf, Type
from fxlab.bench import workloads
from fxlab.bench.cases import REAL_MODELS, Point
from fxlab.bench.errors import Unavailable
from fxlab.bench.repeating import fit_together
from fxlab.irs.ir import IR
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.run.driver import drive
from fxlab.search.loop import Search
from fxlab.search.plan import Plan

LLAMA_BLOCK = "llama-block"
MODELS = (*REAL_MODELS, LLAMA_BLOCK)
_FIRINGS_WANTED, _PROGRAMS_KEPT = 12, 4
_MOST_PROGRAMS, _MOST_PROGRAMS_IF_TINY, _MOST_SECONDS = 300, 20, 60.0
_LAYERS_ON_A_SLOW_IR = 2
# A time means nothing if the result is wrong. The finer oracles are a check's business.
_ORACLES = frozenset(("structure", "values", "state", "randomness", "gradients"))


class Sample(NamedTuple):
    """Programs that can be repeated together, and the IR to capture them in."""

    programs: list[Program]
    ir: IR


def case_of(plan: Plan, program: Program, ir: IR) -> Case:
    case = plan.case(program, ir)
    return replace(case, oracles=case.oracles & _ORACLES)


def _sample(cases: list[Case]) -> Sample:
    """The shortest, in which the pass's pattern is densest. Those with fixed sizes come first, since they mix."""
    first, *rest = sorted(cases, key=lambda case: (bool(case.program.bindings), len(case.program)))
    alike = [case.program for case in rest if case.ir is first.ir and fit_together(first.program, case.program)]
    return Sample([first.program, *alike][:_PROGRAMS_KEPT], first.ir)


class _Firings:
    """Runs a check's search for its firings."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.fired: dict[str, Case] = {}  # by source
        self.failed: list[Case] = []
        self.idle: list[Case] = []

    def judge(self, case: Case) -> Verdict:
        verdict = self.plan.subject.judge(replace(case, oracles=case.oracles & _ORACLES))
        real = next((ir for ir in self.plan.irs if ir.sketch is case.ir), None)
        if real and verdict.status is Status.PASSED and verdict.fired:
            self.judge(replace(case, ir=real))
        elif not real and verdict.status is Status.PASSED and (verdict.fired or verdict.opaque):
            self.fired[case.program.source()] = case
        elif not real and verdict.status in (Status.PASSED, Status.FAILED):
            (self.failed if verdict.failed else self.idle).append(case)
        # The search would shrink and report a failure.
        return replace(verdict, status=Status.SKIPPED, mismatch=None) if verdict.failed else verdict


def searched(plan: Plan, tiny: bool) -> Sample:
    """Programs on which the pass fires and is right. Failing those, ones that show that it is wrong, or idle."""
    firings = _Firings(plan)
    search = Search(plan, judge=firings.judge)
    most = _MOST_PROGRAMS_IF_TINY if tiny else _MOST_PROGRAMS
    wanted = 1 if tiny else _PROGRAMS_KEPT if plan.irs[0].is_slow else _FIRINGS_WANTED
    for result in drive(search, _MOST_SECONDS):
        if len(firings.fired) >= wanted or result.tried >= most:
            break
    if not (cases := [*firings.fired.values()] or firings.failed or firings.idle):
        raise Unavailable(search.result.inconclusive or "no program could be judged")
    return _sample(cases)


class _Root(nn.Module):
    """Names the input `x0`: copying an exported program breaks if it is called `input`, as `nn.Sequential`'s is."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.eval()

    def forward(self, x0: Tensor) -> Any:
        return self.model(x0)


@dataclass(frozen=True, repr=False)
class _Model(Program):
    """A real model in a program's place. It has an input, and no steps."""

    build: Callable[[], workloads.Workload] | None = None

    def module(self, device: str = "cpu") -> nn.Module:
        assert self.build is not None
        return _Root(self.build().module)

    def graph(self, device: str = "cpu") -> fx.GraphModule:
        return torch.fx.symbolic_trace(self.module(device))


def model(point: Point, ir: IR) -> Program:
    if point.at == LLAMA_BLOCK:
        build = partial(workloads.architecture, replace(point, at="llama"), 1)
    else:
        build = partial(workloads.model, point, _LAYERS_ON_A_SLOW_IR if ir.is_slow else None)
    given = build().args[0]
    fill = "normal" if given.is_floating_point() else int(given.max()) + 1
    leaf = Leaf(0, "input", Type(tuple(given.shape), str(given.dtype).removeprefix("torch.")), fill=fill)
    # Captures are kept on disk under a program's source, unless it imports something other than torch.
    return _Model(leaves=(leaf,), imports=("import fxlab.models",), build=build)
