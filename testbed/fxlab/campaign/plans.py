"""A job's plans, made once in each process that works on it."""

from collections import Counter

from fxlab.campaign.job import Job
from fxlab.errors import UsageError
from fxlab.search.plan import Plan, make_plan

_latest: dict[str, list[Plan]] = {}


def plans(job: Job) -> list[Plan]:
    if job.token not in _latest:
        made = [make_plan(subject, job.options) for subject in job.subjects]
        ((name, most),) = Counter(plan.subject.name for plan in made).most_common(1)
        if most > 1:
            raise UsageError(f"two subjects are called {name}; name one with fxlab.Subject(name=...)")
        if len(made) == 1 and made[0].wrong_ir:
            raise UsageError(f"{name}: {made[0].wrong_ir}")
        _latest.clear()
        _latest[job.token] = made
    return _latest[job.token]
