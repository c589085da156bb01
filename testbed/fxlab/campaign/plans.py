"""A job's plans, made once in each process that works on it."""

import warnings
from collections import Counter
from dataclasses import replace

from fxlab.campaign.job import Job
from fxlab.errors import UsageError
from fxlab.judge.trial import quiet
from fxlab.search.options import CheckOptions
from fxlab.search.plan import Plan, make_plan
from fxlab.subjects.discovery import Found, passes_in
from fxlab.subjects.references import is_package
from fxlab.subjects.subject import Subject

_latest: dict[str, list[Plan]] = {}


def _row_with_a_reason(found: Found, reason: str) -> Plan:
    subject = Subject(lambda gm: None, name=found.name)
    subject.unavailable = lambda: reason
    return replace(make_plan(subject, CheckOptions()), reference=found.reference, in_a_package=True)


def _plan_of_found(found: Found, options: CheckOptions) -> Plan:
    """One pass that can't be checked doesn't stop the others."""
    if found.problem:
        return _row_with_a_reason(found, found.problem)
    try:
        plan = make_plan(found.reference, options)
    except UsageError as error:
        return _row_with_a_reason(found, str(error))
    plan.subject.name, plan.in_a_package = found.name, True
    return plan


def _plans_of(subject: str, options: CheckOptions) -> list[Plan]:
    if not is_package(subject):
        return [make_plan(subject, options)]
    # A wrong option is the caller's mistake, and not each pass's.
    make_plan(lambda gm: None, options)
    with quiet(), warnings.catch_warnings(action="ignore"):
        return [_plan_of_found(found, options) for found in passes_in(subject)]


def plans(job: Job) -> list[Plan]:
    if job.token not in _latest:
        made = [plan for subject in job.subjects for plan in _plans_of(subject, job.options)]
        counts = Counter(plan.subject.name for plan in made)
        for plan in made:
            if plan.in_a_package and counts[plan.subject.name] > 1:
                plan.subject.name = str(plan.reference)
        ((name, most),) = Counter(plan.subject.name for plan in made).most_common(1)
        if most > 1:
            raise UsageError(f"two subjects are called {name}; name one with fxlab.Subject(name=...)")
        if len(made) == 1 and made[0].wrong_ir:
            raise UsageError(f"{made[0].subject.name}: {made[0].wrong_ir}")
        _latest.clear()
        _latest[job.token] = made
    return _latest[job.token]
