"""Shares a budget out among subjects, and gathers what their batches find."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fxlab.engine.batch import Lane, stored_request
from fxlab.engine.executors import Executor, finished
from fxlab.engine.job import Job
from fxlab.engine.plan import ir_name, plans
from fxlab.engine.results import Finding, Result, same_cause
from fxlab.engine.search import Search

_LONGEST_BATCH = 5.0
_LEAST_PROGRAMS = 12  # with fewer, never firing would say little about a subject
_UNLIMITED = float("inf")
_STRAGGLER_SECONDS = 120.0


@dataclass
class Campaign:
    job: Job
    seconds: float = _UNLIMITED
    programs: float = _UNLIMITED  # for each subject
    after_finding: float = _UNLIMITED  # how many more programs to try, for other causes, once there is a finding
    results: list[Result] = field(default_factory=list)
    elapsed: float = 0.0
    positions: dict[str, int] = field(default_factory=dict)  # how far each lane's sequence has got
    earlier: Iterable[Finding] = ()

    def __post_init__(self) -> None:
        self.plans = plans(self.job)
        self.results = self.results or [Result(plan.subject.name) for plan in self.plans]
        for plan, result in zip(self.plans, self.results):
            result.unavailable = plan.skipped
        self._limits = [self.programs] * len(self.plans)
        self._idle: dict[int, list[Lane]] = {index: [] for index, plan in enumerate(self.plans) if not plan.skipped}
        self._lanes: Counter[int] = Counter()
        self._spent: Counter[int] = Counter()

    def _new_lane(self, index: int) -> Lane:
        plan, number = self.plans[index], self._lanes[index]
        self._lanes[index] += 1
        seed = f"{self.job.seed}/{plan.subject.name}/{number}"
        lane = Lane(index, Search(seed, self.positions.get(seed, 0)))
        lane.takes_given = not (number or lane.search.count)
        reported = {finding.id for finding in self.results[index].findings}
        for finding in self.earlier if number == 0 else ():
            ours = finding.subject == plan.subject.name and finding.ir in map(ir_name, plan.irs)
            if ours and finding.id not in reported:
                with suppress(ValueError, KeyError, TypeError):
                    lane.first.append(stored_request(index, finding))
        return lane

    def _wanting(self, running: Counter[int]) -> list[int]:
        """The subjects that should get another batch."""
        wanting = [index for index in self._idle if self.results[index].tried < self._limits[index]]
        if self.elapsed < self.seconds:
            return wanting
        overtime = self.elapsed < 2 * self.seconds and len(self.plans) > 1
        least = _LEAST_PROGRAMS if overtime else 1
        return [index for index in wanting if self.results[index].tried < least and not running[index]]

    def _submit(self, executor: Executor, index: int, width: int) -> Any:
        lane = self._idle[index].pop(0) if self._idle[index] else self._new_lane(index)
        result, share = self.results[index], self.seconds * width / len(self._idle)
        seconds = min(_LONGEST_BATCH, share / 2, max(self.seconds - self.elapsed, 0.3))
        self._spent[index] += seconds  # type: ignore[assignment]
        causes = [finding.cause for finding in result.findings]
        return executor.submit(self.job, lane, causes, seconds, self._limits[index] - result.tried)

    def _gather(self, lane: Lane, part: Result, announce: Callable[[Finding], None]) -> None:
        result = self.results[lane.subject]
        result._merge(part)
        self._idle[lane.subject].append(lane)
        self.positions[lane.search.seed] = lane.search.count
        for finding in part.findings:
            if not any(known.id == finding.id or same_cause(known.cause, finding.cause) for known in result.findings):
                announce(finding)
                result.findings.append(finding)
                limit = result.tried + len(lane.first) + self.after_finding
                self._limits[lane.subject] = min(self._limits[lane.subject], limit)

    def run(self, executor: Executor, announce: Callable[[Finding], None], progress: Callable[[], None]) -> None:
        """`announce` gets each new finding, and `progress` is called between batches and while waiting."""
        start = time.monotonic() - self.elapsed
        pending: dict[Any, int] = {}
        while True:
            width = executor.width()
            while len(pending) < width and (wanting := self._wanting(Counter(pending.values()))):
                index = min(wanting, key=self._spent.__getitem__)
                pending[self._submit(executor, index, width)] = index
            # A cluster that has lost all its workers would otherwise be waited on for ever.
            if not pending or self.elapsed > 2 * self.seconds + _STRAGGLER_SECONDS + 3 * self.job.timeout:
                return
            for future in finished(pending):
                del pending[future]
                self._gather(*future.result(), announce)
            self.elapsed = time.monotonic() - start
            progress()
