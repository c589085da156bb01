"""The comparisons that `fxlab bench` makes of a subject."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from fxlab.bench import subject_programs
from fxlab.bench.cases import Contender, Contest, Point, Prepare
from fxlab.bench.comparisons import SYSTEMS
from fxlab.bench.errors import Unavailable
from fxlab.bench.repeating import repeated
from fxlab.bench.rewriting import Rewriting
from fxlab.bench.subject_programs import Sample, case_of
from fxlab.errors import UsageError
from fxlab.run.job import Job
from fxlab.run.plans import plans
from fxlab.search.fixed_programs import plain_program
from fxlab.search.options import CheckOptions
from fxlab.search.plan import Plan, make_plan
from fxlab.subjects.references import is_package

# In operators. Where capture is slow, it would take far longer than the pass at the larger sizes.
_SMALLEST, _SMALLEST_ON_A_SLOW_IR = 100, 30
_FACTORS, _FACTORS_ON_A_SLOW_IR = (1, 3, 10, 100), (1, 3, 10, 30)


class _Workloads:
    def __init__(self, plan: Plan, tiny: bool) -> None:
        self.plan, self.tiny = plan, tiny

    @cached_property
    def _sample(self) -> Sample | Unavailable:
        """A search that finds nothing isn't made again for each size."""
        plan = self.plan
        if plan.skipped:
            return Unavailable(plan.skipped)
        if plan.options.around is not None:
            example = plan.examples[0]
            firing = (
                ir for ir in plan.irs if len(set(plan.irs)) > 1 and plan.subject.judge(case_of(plan, example, ir)).fired
            )
            return Sample([example], next(firing, plan.irs[0]))
        try:
            return subject_programs.searched(plan, self.tiny)
        except Unavailable as reason:
            return reason

    def at(self, point: Point) -> Rewriting:
        if isinstance(sample := self._sample, Unavailable):
            raise sample
        if isinstance(point.at, int):
            program = repeated(sample.programs, point.at)
        else:
            program = subject_programs.model(point, sample.ir)
        return Rewriting(self.plan.subject, case_of(self.plan, program, sample.ir))


def _cost(rewriting: Rewriting) -> Prepare:
    rewriting.note()
    return rewriting.pass_trial


def _run_after(rewriting: Rewriting) -> Prepare:
    rewriting.note()
    return partial(rewriting.graph_trial, rewriting.variant)


def _run_before(rewriting: Rewriting) -> Prepare:
    return partial(rewriting.graph_trial, rewriting.untouched)


def _sizes(plan: Plan) -> tuple[int, ...]:
    slow = plan.irs[0].is_slow
    smallest = _SMALLEST_ON_A_SLOW_IR if slow else _SMALLEST
    smallest = smallest if plan.options.around is None else max(smallest, len(plan.examples[0]))
    return tuple(smallest * factor for factor in (_FACTORS_ON_A_SLOW_IR if slow else _FACTORS))


def plans_of(given: Any, options: CheckOptions) -> list[Plan]:
    """One plan, or one for each pass of a package."""
    if isinstance(given, str) and is_package(given):
        return plans(Job((given,), options))
    # A check skips a subject on an IR that it doesn't declare. Here the IR that was asked for wins.
    return [replace(make_plan(given, options), wrong_ir=None)]


def comparisons(plan: Plan, tiny: bool = False) -> tuple[Contest, ...]:
    """What the subject costs, and what it does to the graph's run time."""
    subject, name, around = plan.subject, plan.subject.name, plan.options.around is not None
    if plan.as_given and plan.as_given[0].program is None:
        raise UsageError(f"only an example that can be imported can be timed: {plan.as_given[0].trouble}")
    if subject.system:
        if around:
            raise UsageError(f"{name} is timed on the fixed workloads of its system, so it takes no --around")
        return SYSTEMS[subject.system]
    if not plan.in_a_package:
        if plan.skipped:
            raise UsageError(f"can't benchmark {name}: {plan.skipped}")
        # Only a call shows that a pass or a capture step returns something unknown.
        subject.judge(case_of(plan, plain_program(), plan.irs[0]))
    workloads, sizes = _Workloads(plan, tiny), _sizes(plan)
    common = partial(Contest, workload=workloads.at, unit="operators", models=() if around else subject_programs.MODELS)
    after = Contender("after the pass", "subject", _run_after)
    before = Contender("untouched graph", "reference", _run_before)
    cost = Contender(name, "subject", _cost)
    return (
        common(name, f"What {name} costs on the {plan.ir_names} IR", contenders=(cost,), sizes=sizes),
        common(
            f"{name}-run", f"Running a graph after {name}", contenders=(after, before), sizes=sizes[2:3], memory=False
        ),
    )
