"""Once the tests are over: each pass on the graphs that it was given, and then on variations of them."""

import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import torch

from fxlab._child import streamed
from fxlab.errors import UsageError, first_line
from fxlab.findings import tally
from fxlab.findings.baseline import accepted_findings
from fxlab.findings.causes import without_repeats
from fxlab.findings.records import Finding, Result
from fxlab.findings.store import Store
from fxlab.judge.trial import quiet
from fxlab.reporting.progress import Progress
from fxlab.reporting.text import counted
from fxlab.run.batch import Lane, close_sandboxes, run_batch
from fxlab.run.job import Job, isolation_for
from fxlab.run.plans import plans
from fxlab.run.sandbox import warm_up
from fxlab.search import seeds
from fxlab.search.memory import new_memory
from fxlab.search.options import CheckOptions
from fxlab.search.plan import Plan
from fxlab.search.surroundings import apart_from_the_caller
from fxlab.subjects.subject import Subject
from fxlab.watching.recording import Sightings
from fxlab.watching.setups import Setup, setups_of, worth_storing
from fxlab.watching.summary import Watched

DEFAULT_SECONDS, DEFAULT_SECONDS_A_SETUP = 60.0, 5.0
_LONGEST_BATCH = 2.0  # seconds, whose counts Ctrl-C loses
Waiting = tuple[Setup, Sightings, Watched]

current: Subject | None = None  # a job names its subjects, and a forked child finds this one as it is here


def _can_fork() -> bool:
    return isolation_for("cpu") == "fork" and not torch.cuda.is_available()


def _searched(job: Job, plan: Plan, seconds: float, earlier: Sequence[Finding]) -> Iterator[Result]:
    """The result, part by part. The recorded graphs are all judged, however long that takes."""
    lane, deadline = Lane(0, new_memory(plan, earlier)), time.monotonic() + seconds
    while (is_owed := any(each.owed(plan) for each in lane.memory.openings)) or time.monotonic() < deadline:
        left = deadline - time.monotonic()
        batch = 0 if is_owed else min(left, _LONGEST_BATCH)
        yield (part := run_batch(job, lane, lane.memory.record.triage.reported, batch, left)[1])
        if part.stopped:
            break
        deadline = time.monotonic() + seconds if is_owed else deadline
    close_sandboxes()


def _apart(
    search: Callable[[], Iterator[Result]], job: Job, meanwhile: Callable[[], None]
) -> Generator[Result, None, None]:
    """Varying a call runs its kernel on arguments that it may not check, and pytest has yet to print its report."""
    if _can_fork():
        warm_up(job)
    yield from streamed(search, meanwhile) if _can_fork() else search()


def _check_one(
    waiting: Waiting, seconds: float, options: CheckOptions, store: Store, announce: Callable[[str], None]
) -> None:
    """Adds each finding to what there is to tell as it comes, and stores it, so that Ctrl-C loses none."""
    global current
    setup, record, watched = waiting
    current = setup.subject
    options = replace(options, ir=setup.ir, around=setup.graphs, owed_examples=len(setup.seeds))
    # Where it can fork, a crash or a hang of the pass is a finding.
    job = Job((f"{__name__}:current",), options, "fork" if _can_fork() else "")
    (plan,) = plans(job)
    plan.reference = setup.reference
    earlier, _ = store.stored_findings()
    watched.results.append(total := Result(setup.label))
    progress = Progress(announce)

    def meanwhile() -> None:
        progress.tell(lambda: f"{setup.label}, {counted(total.tried, 'program')} so far")

    with closing(_apart(lambda: _searched(job, plan, seconds, earlier), job, meanwhile)) as parts:
        for part in parts:
            tally.merge(total, part)
            for finding in (*part.findings, *part.outside):
                # A test has seen the pass raise from that line, so that is how it declines a graph.
                if not (finding.kind == "exception" and finding.cause.origin in record.refusals):
                    tally.add_finding(total, finding)
                    _keep(watched, store.save_finding, finding)
            total.findings = without_repeats(total.findings)


def _keep(watched: Watched, save: Callable[..., None], *what: object) -> None:
    try:
        save(*what)
    except OSError as error:
        watched.problems.add(f"can't write to {seeds.store_folder()}: {error.strerror}")


def store_seeds(records: Sequence[Sightings]) -> tuple[list[Watched], list[Waiting]]:
    """Gives what there is to tell of each pass so far, and the setups that are still to be checked."""
    told, waiting = [], []
    with quiet(), warnings.catch_warnings(action="ignore"):
        for record in records:
            setups, lost = setups_of(record) if record.calls else ([], record.lost)
            sources = {source for setup in setups for source in setup.seeds}
            told.append(watched := Watched(record.target.name, record.target.named, record.calls, sources, lost))
            waiting += [(setup, record, watched) for setup in setups]
            for each in worth_storing(setups, record.target.named):
                _keep(watched, seeds.save, record.target.identity, each)
    return told, waiting


def check(waiting: Sequence[Waiting], budget: float | None, seed: int, announce: Callable[[str], None]) -> None:
    """`budget` is the seconds that all the setups share for variations."""
    store, options = Store(seeds.store_folder()), CheckOptions(seed=seed, accepted=accepted_findings())
    budget = budget or max(DEFAULT_SECONDS, DEFAULT_SECONDS_A_SETUP * len(waiting))
    for _, _, watched in waiting:
        watched.pending += 1
    announce(f"fxlab: judging the recorded graphs, and varying them for {budget:g} s")
    with quiet(), warnings.catch_warnings(action="ignore"), apart_from_the_caller():
        for setup, record, watched in waiting:
            try:
                _check_one((setup, record, watched), budget / len(waiting), options, store, announce)
            except Exception as error:
                cause = error if isinstance(error, UsageError) else f"an error in fxlab: {first_line(error)}"
                watched.problems.add(f"{setup.label} can't be checked: {cause}")
            watched.pending -= 1
