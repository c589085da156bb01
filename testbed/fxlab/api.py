"""`check_pass` and `assert_equivalent`."""

import random
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import hypothesis
import torch

from fxlab import pytest_plugin, timing
from fxlab.contract import checked
from fxlab.errors import Counterexample, NeverFired, Notice, UsageError
from fxlab.findings import tally
from fxlab.findings.baseline import accepted_findings
from fxlab.findings.records import Result
from fxlab.findings.store import Store
from fxlab.judge.case import Case
from fxlab.judge.given import judge_given
from fxlab.naming import name_of
from fxlab.oracles.mismatch import Severity
from fxlab.oracles.table import select
from fxlab.reporting.progress import Progress
from fxlab.reporting.text import counted, describe, evidence, summary
from fxlab.run.driver import drive
from fxlab.search.loop import Search
from fxlab.search.memory import new_memory
from fxlab.search.options import CheckOptions, seconds
from fxlab.search.plan import Plan, make_plan
from fxlab.search.seeds import store_folder
from fxlab.search.surroundings import apart_from_the_caller

# The effort for each of a Hypothesis profile's max_examples: its default of 100 gives a minute.
_PROGRAMS_AN_EXAMPLE, _SECONDS_AN_EXAMPLE = 10, 0.6
_CHEAP_PROGRAMS_AFTER_A_FINDING = 24  # a second cause may cost no more than these to find
_AFTER_A_MILD_FINDING = 0.1  # of the effort
_FEWEST_PROGRAMS = 4
_CHEAP_FACTOR = 8  # a cheap IR's programs cost as little as the sketches that the others get besides
_WORTH_STOPPING_FOR = Severity.SILENT
_UNLIMITED = float("inf")
_ADVICE = (
    "Check the IR (ir=), show it an example that it rewrites (around=), add its operators "
    "(programs=fxgen.programs(extra_ops=[...])), or give it longer (budget=)."
)


def _effort(budget: float | str | None, factor: float) -> tuple[float, float]:
    """How many programs, and how many seconds."""
    if budget is not None:
        return _UNLIMITED, seconds(budget)
    profile = hypothesis.settings()
    # A derandomized profile must give the same verdict on a slow machine, so the clock has no say.
    # Hypothesis loads one called "ci" by itself, though, and nobody has asked for that.
    is_timeless = profile.derandomize and hypothesis.settings.get_current_profile_name() != "ci"
    limit = _UNLIMITED if is_timeless else _SECONDS_AN_EXAMPLE * profile.max_examples
    return max(_PROGRAMS_AN_EXAMPLE * factor * profile.max_examples, _FEWEST_PROGRAMS), limit


def _save_new_findings(result: Result, store: Store, saved: set[str]) -> None:
    for finding in (*result.findings, *result.outside):
        if finding.id not in saved:
            saved.add(finding.id)
            try:
                store.save_finding(finding)
            except OSError as error:
                warnings.warn(f"can't save the reproducer in {store.folder}: {error.strerror}", Notice, stacklevel=4)


def _in_hand(plan: Plan, case: Case) -> str:
    program = "your example" if case.given is not None else f"a program of {counted(len(case.program), 'operator')}"
    return f"{plan.subject.name}, {'shrinking' if case.shrinking else 'judging'} {program}"


def _search(plan: Plan, budget: float | str | None) -> Result:
    """Ends at a silently wrong result. A milder finding may hide one, so after that it goes on for a while."""
    is_cheap = all(ir.is_cheap for ir in plan.irs)
    programs, limit = _effort(budget, _CHEAP_FACTOR if is_cheap else min(ir.effort for ir in plan.irs))
    store = Store(store_folder())
    earlier, unreadable = store.stored_findings()
    search, saved = Search(plan, new_memory(plan, earlier)), set[str]()
    search.result.notices += unreadable
    progress = Progress(partial(print, file=sys.__stderr__, flush=True))
    search.before_judging = lambda case: progress.tell(partial(_in_hand, plan, case))
    usual, end = programs, _UNLIMITED
    for result in drive(search, limit):
        progress.advanced()
        _save_new_findings(result, store, saved)
        done = search.effort
        if result.findings and result.findings[0].cause.severity <= _WORTH_STOPPING_FOR:
            programs = min(programs, done + _CHEAP_PROGRAMS_AFTER_A_FINDING * is_cheap)
        elif result.findings and budget is None:
            programs = min(programs, done + _AFTER_A_MILD_FINDING * usual)
            end = min(end, time.monotonic() + _AFTER_A_MILD_FINDING * limit)
        if (done >= programs or time.monotonic() > end) and not search.due:
            break
    told = "an error in fxlab cost a program, and result.errors has its traceback"
    search.result.notices += [f"{told}: {error}" for error in search.result.errors]
    return search.finish()


def _default_seed() -> int:
    if pytest_plugin.forced_seed is not None:
        return pytest_plugin.forced_seed
    return 0 if hypothesis.settings().derandomize else random.SystemRandom().randrange(2**31)


def check_pass(
    my_pass: Any,
    programs: Any = None,
    *,
    ir: str | Callable[..., Any] | None = None,
    around: Any = None,
    device: str | torch.device = "cpu",
    budget: float | str | None = None,
    seed: int | None = None,
    min_fired: int = 1,
    without: str | Iterable[str] = (),
    **contract: Any,
) -> Result:
    """Looks for a program on which the pass differs from eager.

    Args:
        my_pass: a pass, a list of passes, a `Subject`, or a built-in subject's name.
        programs: a strategy from `fxgen.programs()`, to narrow or extend what is generated.
        ir: an IR's name or a capture function. By default the subject's own, or its host's, or a guess.
        around: an example to vary, or a list of them: `(module, args)`, a GraphModule or an ExportedProgram.
        budget: seconds, or a time such as "5m". By default the active Hypothesis profile decides.
        min_fired: on how many judged programs the rewrite must have run, for the check to pass.
        without: sources of programs to turn off, by the names in `result.sources`.
        contract: the options of `fxlab.Contract`, which go before a `Subject`'s own.

    Raises:
        Counterexample: it differs, or raises. NeverFired: the check showed nothing.
    """
    __tracebackhide__ = True
    seed = _default_seed() if seed is None else seed
    asked = {"programs": programs, "without": without, "accepted": accepted_findings(), **checked(contract)}
    options = CheckOptions(ir, str(device), around, seed, min_fired, **asked)
    with pytest_plugin.unwatched(), apart_from_the_caller():
        plan = make_plan(my_pass, options)
        if plan.skipped:
            raise UsageError(f"{plan.subject.name} can't run here: {plan.skipped}")
        with timing.old_objects_frozen():
            result = _search(plan, budget)
    for notice in result.notices:
        warnings.warn(notice, stacklevel=2)
    told = "\n    ".join([summary(result), *evidence(result)])
    pytest_plugin.record(told)
    if result.findings:
        raise Counterexample("\n\n".join([*map(describe, result.findings), summary(result)]), result)
    if result.inconclusive:
        advice = "" if result.controls.tried or result.outside_precondition else f" {_ADVICE}"
        raise NeverFired(f"{result.subject}: {result.inconclusive} (seed {seed}).{advice}\n\n{told}", result)
    return result


def assert_equivalent(
    reference: Callable[..., Any],
    transformed: Callable[..., Any],
    args: Sequence[Any] | torch.Tensor,
    kwargs: Mapping[str, Any] | None = None,
    *,
    allow: str | Iterable[str] = (),
    also: str | Iterable[str] = (),
) -> Result:
    """Raises `Counterexample` unless `transformed` does what `reference` does on these arguments.

    Each is called three times on copies of the arguments. Their tensors and the random state are put back. The
    result's `judged_share` says how much of the outputs could be judged, and there is a warning if that is nothing.
    """
    __tracebackhide__ = True
    oracles = select(allow, also)
    inputs = ((args,) if isinstance(args, torch.Tensor) else tuple(args), dict(kwargs or {}))
    verdict, result = judge_given(reference, transformed, inputs, oracles), Result(name_of(transformed), min_fired=0)
    tally.count(result, verdict)
    if found := verdict.mismatch:
        raise Counterexample(f"{found.kind}: {found.message}\n{found.traceback}".rstrip(), result)
    if not result.judged_share and "values" in oracles:
        warnings.warn(f"assert_equivalent judged no values: {verdict.reason}", stacklevel=2)
    return result
