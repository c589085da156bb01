"""A job's plans, made once in each process that works on it."""

import warnings
from collections import Counter, defaultdict
from dataclasses import replace

from fxlab.errors import Notice, UsageError
from fxlab.judge.trial import quiet
from fxlab.run.job import Job
from fxlab.run.sources import sources_of
from fxlab.search.options import CheckOptions
from fxlab.search.plan import Plan, make_plan
from fxlab.subjects.discovery import FoundPass, discover, load, try_importing
from fxlab.subjects.references import is_package
from fxlab.subjects.subject import Subject

_latest: dict[str, list[Plan]] = {}


def _row_with_a_reason(found: FoundPass, reason: str) -> Plan:
    subject = Subject(lambda gm: None, name=found.name)
    subject.unavailable = lambda: reason
    return replace(make_plan(subject, CheckOptions()), reference=found.reference, in_a_package=True)


def _plan_of_found(found: FoundPass, options: CheckOptions) -> Plan:
    """One pass that can't be checked doesn't stop the others."""
    if found.problem:
        return _row_with_a_reason(found, found.problem)
    try:
        plan = make_plan(found.reference, options)
    except UsageError as error:
        return _row_with_a_reason(found, str(error))
    if plan.subject.name != plan.subject.identity:  # the name that a Subject gives comes first
        plan.subject.name = found.name
    plan.in_a_package = True
    return plan


def _plans_of(job: Job, place: int) -> list[Plan]:
    subject, options = job.subjects[place], job.options
    if place not in job.packages and not is_package(subject):
        return [make_plan(subject, options)]
    if options.role not in (None, "pass", "inserter"):
        raise UsageError(f"only passes are found in a package or a file; name each {options.role} as {subject}:NAME")
    # A wrong option is the caller's mistake, and not each pass's.
    make_plan(lambda gm: None, options)
    if place not in job.packages:
        job.packages[place] = discover(subject, job.timeout)
    package = job.packages[place]
    if subject.endswith(".py"):  # a worker may have found it elsewhere
        moved = [found._replace(reference=f"{subject}:{found.name}") for found in package.passes]
        package = package._replace(modules=[subject], passes=moved)
    with quiet(), warnings.catch_warnings(action="ignore"):
        load(package)
        return [_plan_of_found(found, options) for found in package.passes]


def _tell_apart(made: list[Plan]) -> None:
    counts = Counter(plan.subject.name for plan in made)
    for plan in made:
        if counts[plan.subject.name] > 1 and (plan.in_a_package or len({p.subject.identity for p in made}) > 1):
            plan.subject.name = str(plan.reference) if plan.in_a_package else plan.subject.identity
    ((name, most),) = Counter(plan.subject.name for plan in made).most_common(1)
    if most > 1:
        raise UsageError(f"two subjects are called {name}; name one with fxlab.Subject(name=...)")


def _drop_ambiguous_entries(made: list[Plan]) -> None:
    """Version 1 of the baseline knew a pass by its bare name. Such an entry excuses no pass if several have it."""
    owners = defaultdict(set)
    for plan in made:
        for entry in plan.accepted:
            owners[entry.id].add(plan.subject.identity)
    for plan in made:
        plan.accepted = [entry for entry in plan.accepted if len(owners[entry.id]) == 1]
    for name in (name for name in owners if len(owners[name]) > 1):
        advice = "check the one that it is about by itself, with --prune"
        warnings.warn(
            f"passed over {name}, which could be about {' or '.join(sorted(owners[name]))}; {advice}", Notice, 2
        )


def _pin(job: Job, made: list[Plan]) -> None:
    """An identity may depend on the folder that a process runs in, so the first process has the last word."""
    if not job.identities:
        job.identities.extend(plan.subject.identity for plan in made)
        job.sources.update(sources_of(made))
    for plan, identity in zip(made, job.identities):
        plan.subject.identity = identity


def plans(job: Job) -> list[Plan]:
    if job.token not in _latest:
        for reference in () if job.identities else job.references:
            if ":" in reference:
                try_importing(reference, job.timeout)
        made = [plan for place in range(len(job.subjects)) for plan in _plans_of(job, place)]
        _pin(job, made)
        _tell_apart(made)
        _drop_ambiguous_entries(made)
        if len(made) == 1 and made[0].wrong_ir:
            raise UsageError(f"{made[0].subject.name}: {made[0].wrong_ir}")
        _latest.clear()
        _latest[job.token] = made
    return _latest[job.token]
