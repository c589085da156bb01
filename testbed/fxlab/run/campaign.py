"""Shares a budget out among subjects, and gathers what their batches find."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fxlab.errors import UsageError, first_line
from fxlab.findings import tally
from fxlab.findings.causes import without_repeats
from fxlab.findings.records import Finding, Result
from fxlab.run.batch import Lane
from fxlab.run.driver import GRACE
from fxlab.run.executors import Executor, finished
from fxlab.run.job import Job
from fxlab.run.plans import plans
from fxlab.run.sandbox import Sandbox, warm_up
from fxlab.search.memory import new_memory, sequence_name

_LONGEST_BATCH = 5.0
_LEAST_PROGRAMS = 12  # with fewer, never firing would say little about a subject
_STRAGGLER_SECONDS = 600.0
_REHEARSAL_SECONDS = 10.0
_MOST_LOST_IN_A_ROW = 20
_SKIP_AFTER_A_LOSS = 1000  # programs, so that the one that killed a worker isn't drawn again


def rehearse(job: Job) -> None:
    """Warms this process up, and calls each user's pass once: only that shows that it returns something unknown."""
    if job.isolation == "fork":
        warm_up(job)
    sandbox = Sandbox(job)
    try:
        for index, plan in enumerate(plans(job)):
            if plan.skipped or plan.in_a_package or ":" not in str(plan.reference):
                continue
            try:
                scheduler = new_memory(plan).first.real
                if candidate := scheduler.next(scheduler.turn(plan, plan.irs[0])):
                    sandbox.run(index, plan.case(candidate.program, plan.irs[0]), min(job.timeout, _REHEARSAL_SECONDS))
            except UsageError:
                raise
            except Exception:  # the campaign records errors in fxlab itself
                continue
    finally:
        sandbox.close()


class _Running(NamedTuple):
    lane: Lane
    since: float


@dataclass
class Campaign:
    job: Job
    seconds: float
    results: list[Result] = field(default_factory=list)
    elapsed: float = 0.0
    positions: dict[str, int] = field(default_factory=dict)  # how far each lane's sequence has got
    earlier: Sequence[Finding] = ()

    def __post_init__(self) -> None:
        self.plans = plans(self.job)
        stored = {result.subject: result for result in self.results}
        self.results = [stored.pop(plan.subject.name, Result(plan.subject.name)) for plan in self.plans]
        if stored:
            raise UsageError(f"can't resume: the subjects no longer include {', '.join(stored)}")
        for plan, result in zip(self.plans, self.results):
            result.unavailable, result.min_fired = plan.skipped, self.job.options.min_fired
            result.no_longer_shown, result.stopped = [], ""
        self._idle: dict[int, list[Lane]] = {index: [] for index, plan in enumerate(self.plans) if not plan.skipped}
        self._lanes: Counter[int] = Counter()
        self._spent = [0.0] * len(self.plans)
        self._pending: dict[Any, _Running] = {}
        self._lost_in_a_row = 0

    def _new_lane(self, index: int) -> Lane:
        plan, number = self.plans[index], self._lanes[index]
        self._lanes[index] += 1
        reported = {finding.id for finding in self.results[index].findings}
        earlier = [finding for finding in self.earlier if finding.id not in reported and number == 0]
        return Lane(index, new_memory(plan, earlier, number, self.positions.get(sequence_name(plan, number), 0)))

    def _wanting(self, running: Counter[int]) -> list[int]:
        """The subjects that should get another batch."""
        if self.elapsed < self.seconds:
            return list(self._idle)
        if self.elapsed > self.seconds + GRACE:
            return []
        least = [_LEAST_PROGRAMS * plan.irs[0].effort if len(self.plans) > 1 else 1 for plan in self.plans]
        # With a short budget, the grace would be out of proportion.
        least = least if self.elapsed < 2 * self.seconds else [1] * len(least)
        short = [index for index in self._idle if self.results[index].tried < least[index] and not running[index]]
        return [index for index in short if self.results[index].inconclusive] or short

    def _submit(self, executor: Executor, index: int, width: int) -> None:
        lane = self._idle[index].pop(0) if self._idle[index] else self._new_lane(index)
        result, share = self.results[index], self.seconds * width / len(self._idle)
        # Short batches at first, so that progress shows at once.
        seconds = min(_LONGEST_BATCH, share / 2, max(min(self.seconds - self.elapsed, self.elapsed / 4), 0.3))
        causes = [finding.cause for finding in (*result.findings, *result.outside)]
        running = _Running(lane, time.monotonic())
        self._pending[executor.submit(self.job, lane, causes, seconds, self.seconds - self.elapsed)] = running

    def _fill(self, executor: Executor) -> None:
        width = executor.width()
        while len(self._pending) < width:
            running = Counter(batch.lane.subject for batch in self._pending.values())
            if not (wanting := self._wanting(running)):
                return
            # Idle subjects first: one lane a subject learns fastest, and its programs don't depend on timing.
            self._submit(executor, min(wanting, key=lambda index: (running[index], self._spent[index])), width)

    def _collect(self, future: Any) -> tuple[Lane, Result]:
        """A batch whose worker died costs its own programs and no more."""
        lane, since = self._pending.pop(future)
        self._spent[lane.subject] += time.monotonic() - since
        try:
            done = future.result()
        except UsageError:
            raise
        except Exception as error:
            self._lost_in_a_row += 1
            if self._lost_in_a_row >= _MOST_LOST_IN_A_ROW:
                raise UsageError(f"the workers keep failing ({first_line(error)})") from error
            for scheduler in lane.memory.real_schedulers:
                scheduler.state.count += _SKIP_AFTER_A_LOSS
            tally.note_error(part := Result(self.results[lane.subject].subject), error)
            return lane, part
        self._lost_in_a_row = 0
        return done

    def _gather(self, lane: Lane, part: Result, announce: Callable[[Finding], None]) -> None:
        result = self.results[lane.subject]
        tally.merge(result, part)
        if part.unavailable or part.stopped:
            result.unavailable = part.unavailable
            self._idle.pop(lane.subject, None)
        elif lane.subject in self._idle:
            self._idle[lane.subject].append(lane)
        for finding in (*part.findings, *part.outside):
            if not tally.is_reported(result, finding):
                announce(finding)
                tally.add_finding(result, finding)
        result.findings = without_repeats(result.findings)
        tally.note_moment(result, self.elapsed)
        # Last, so that a finding that couldn't be saved is met again on resuming.
        self.positions[lane.memory.first.real.seed] = lane.memory.position

    def run(self, executor: Executor, announce: Callable[[Finding], None], progress: Callable[[], None]) -> None:
        """`announce` gets each new finding, and `progress` is called between batches and while waiting."""
        start = time.monotonic() - self.elapsed
        while True:
            self._fill(executor)
            if not self._pending:
                return
            # A cluster that has lost all its workers would otherwise be waited on for ever.
            newest = max(batch.since for batch in self._pending.values())
            if self.elapsed > self.seconds and time.monotonic() > newest + _STRAGGLER_SECONDS + 5 * self.job.timeout:
                raise UsageError("the budget is spent, and the workers have stopped answering")
            for future in finished(self._pending):
                self.elapsed = time.monotonic() - start
                self._gather(*self._collect(future), announce)
            self.elapsed = time.monotonic() - start
            progress()
