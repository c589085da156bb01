"""The work on one case: what every kind of subject starts from, and the surroundings that it is judged in."""

import io
import logging
import random
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch._dynamo.exc import RestartAnalysis

from fxgen import Inputs
from fxgen.toolkit import Call, call_source, other_sizes, plain_cond
from fxlab import timing
from fxlab.errors import UsageError
from fxlab.exemptions import EXEMPTIONS, Ground
from fxlab.irs.direct import direct_graph, direct_module, inputs_of
from fxlab.irs.ir import Captured, Dims, dims_of, flat
from fxlab.irs.lazy_code import without_code
from fxlab.judge import devices, leftovers
from fxlab.judge.applying import Unconfigured
from fxlab.judge.case import Case, Role, Scheduled
from fxlab.judge.schedule import Admits, input_maker, schedule
from fxlab.judge.verdict import Status, Stop, Verdict, failure
from fxlab.oracles.comparison import Comparison
from fxlab.oracles.exceptions import from_exception, gist, says_unsupported
from fxlab.oracles.global_state import left_behind
from fxlab.oracles.mismatch import Mismatch, Symptom
from fxlab.oracles.observation import Observation, Probe, Runnable, observe
from fxlab.oracles.settings import put_back, settings_of_torch
from fxlab.oracles.state import slots


def _disable_logging(level: int) -> None:
    if logging.root.manager.disable != level:  # setting it walks through all of torch's loggers
        logging.disable(level)


@contextmanager
def quiet() -> Iterator[None]:
    """Torch logs and prints at length about graphs that it can't handle. The report says so instead."""
    before = logging.root.manager.disable
    _disable_logging(logging.CRITICAL)
    # Any handler here, such as pytest's, makes torch prepare a structured trace of every capture.
    tracing = logging.getLogger("torch.__trace")
    handlers, tracing.handlers = tracing.handlers, []
    try:
        with redirect_stderr(io.StringIO()):
            yield
    finally:
        _disable_logging(before)
        tracing.handlers = handlers


@contextmanager
def _as_reference() -> Iterator[None]:
    with plain_cond(), timing.testbed_at_work():
        yield


def reference(net: Any) -> Runnable:
    return Runnable(net, slots(net, "eager"), context=_as_reference)


@dataclass
class Trial:
    case: Case
    refusals: tuple[type[Exception], ...] = ()
    refuses_in_words: bool = False  # any exception that says "not supported" is a refusal too
    verdict: Verdict = field(default_factory=Verdict)
    _in_hand: Sequence[Scheduled] = ()  # the call that is being made, after those of its series that came before
    _when_poisoned: Verdict = field(default_factory=Verdict)

    def module(self) -> torch.nn.Module:
        """A fresh one."""
        return direct_module(self.case.program) if self.case.is_direct else self.case.program.module(self.case.device)

    def graph(self) -> torch.fx.GraphModule:
        """The program's own, at torch level."""
        return direct_graph(self.case.program) if self.case.is_direct else self.case.program.graph(self.case.device)

    def capture(self, lifted: bool) -> Captured:
        if self.case.is_direct:
            return self.case.capturing_ir.capture_directly(self.case.program, lifted)
        return self.case.capturing_ir.capture(self.case.program, self.case.device, lifted)

    @property
    def dims(self) -> Dims:
        return dims_of(self.case.program)

    def schedule(self, admits: Admits, must_refuse: Admits | None = None) -> list[Scheduled]:
        return schedule(self.case, admits, must_refuse)

    def other_sizes(self) -> Iterator[tuple[Call, str]]:
        """Each with the source of its inputs."""
        program = self.case.program
        for call in other_sizes(program, random.Random(self.case.seed), 24):
            yield call, call_source(program, call, self.case.device)

    @cached_property
    def eager(self) -> Runnable:
        return reference(self.module())

    @cached_property
    def example(self) -> Observation:
        (seen,) = observe(self.eager, self.probes([self.case.example]))
        if seen.error is not None:
            raise Stop(Status.SKIPPED, f"eager raises {gist(seen.error)}")
        return seen

    @cached_property
    def _fresh_inputs(self) -> Callable[[Call], Inputs]:
        return input_maker(self.case.program, self.case.device)

    def inputs(self, call: Call | None = None) -> list[Any]:
        call = call or self.case.example.call
        return inputs_of(self.case.program, call) if self.case.is_direct else flat(self._fresh_inputs(call))

    def _inputs_of_last(self, calls: Sequence[Scheduled]) -> Inputs:
        self._in_hand = calls
        return self._fresh_inputs(calls[-1].call)

    def probes(self, calls: Sequence[Scheduled]) -> list[Probe]:
        return [
            Probe(
                partial(self._inputs_of_last, calls[: index + 1]), call.draw_seed, breaking=role == Role.BREAKING,
                extreme=call.regime in ("nan", "inf"),
            )
            for index, (call, role) in enumerate(calls)
        ]  # fmt: skip

    def note(self, mismatch: Mismatch, calls: Sequence[Scheduled] = ()) -> None:
        """Keeps the worst mismatch. The trial goes on, so that a mild one hides nothing."""
        if self.verdict.mismatch is None or mismatch.severity < self.verdict.mismatch.severity:
            self.verdict.mismatch, self.verdict.calls = mismatch, list(calls)

    def note_on_call(self, mismatch: Mismatch, comparison: Comparison, calls: Sequence[Scheduled]) -> None:
        """Notes it with the calls that a reproducer must make."""
        last = mismatch.call
        needs_previous = any(group == "earlier" for group, _ in mismatch.places)
        first = 0 if last == 0 or comparison.calls_leave_state else last - needs_previous
        raised = [bool(wanted.error or found.error) for wanted, found in zip(comparison.expected, comparison.actual)]
        if calls[last].role == Role.SIZES:
            mismatch = replace(mismatch, kind="sizes", message=f"at other sizes, {mismatch.message}")
        self.note(mismatch, [*(calls[index] for index in range(first, last) if not raised[index]), calls[last]])

    def count(self, comparison: Comparison) -> None:
        self.verdict.elements += comparison.elements
        self.verdict.elements_judged += comparison.judged
        self.verdict.less_accurate |= comparison.less_accurate

    @contextmanager
    def capturing(self) -> Iterator[None]:
        try:
            with timing.timed("capture"):
                yield
        except (Stop, UsageError):
            raise
        except Exception as error:
            raise Stop(Status.CAPTURE, f"capture raises {gist(error)}") from error

    def _refusal(self, error: BaseException) -> str:
        """How the pass has declined the graph, if it has, and may."""
        if isinstance(error, self.refusals):
            return "" if self.case.strict else f"with {gist(error)}"
        in_words = isinstance(error, Unconfigured) or (self.refuses_in_words and says_unsupported(error))
        if not (in_words and self.case.grants("says-unsupported")):
            return ""
        self.verdict.exemption = "says-unsupported"
        return str(error) if isinstance(error, Unconfigured) else f"with {gist(error)}"

    @contextmanager
    def applying(self, name: str = "the pass") -> Iterator[None]:
        """What is raised inside, or left changed, is the subject's doing."""
        settings = settings_of_torch()
        try:
            with timing.timed("pass"), timing.subject_at_work():
                yield
        except (Stop, UsageError, RestartAnalysis):  # the last is how a backend asks dynamo to trace again
            raise
        except (Exception, SystemExit) as error:
            if refusal := self._refusal(error):
                raise Stop(Status.SKIPPED, f"refused {refusal}") from error
            kind = "memory" if isinstance(error, MemoryError) else "exception"
            raise failure(from_exception(kind, Symptom.SUBJECT_RAISES, f"{name} raises", error)) from error
        finally:
            if (changed := put_back(settings)) and "globals" in self.case.oracles:
                self.note(left_behind(name, changed))

    def _blame_for_poison(self, mismatch: Mismatch) -> None:
        """Keeps the verdict as it stands, since nothing that the trial finds from here on can be trusted."""
        *earlier, last = self._in_hand
        if last.role != Role.BREAKING:  # to which an assert is a right answer
            writes = any(step.writes is not None for step in self.case.program.steps)
            self.note(mismatch, [*(call for call in earlier if writes and call.role != Role.BREAKING), last])
        self._when_poisoned = replace(self.verdict)

    def run(self, procedure: Callable[["Trial"], None]) -> Verdict:
        if not self.case.is_direct:
            return self._run(procedure)
        with without_code():
            quick = replace(self, verdict=Verdict(screened=not self.case.watched))._run(procedure)
        if quick.status in (Status.PASSED, Status.SKIPPED):
            return quick
        self.case = replace(self.case, watched=True, thorough=True, calls=tuple(quick.calls))
        verdict = self._run(procedure)
        return replace(verdict, seconds=dict(Counter(quick.seconds) + Counter(verdict.seconds)))

    def _run(self, procedure: Callable[["Trial"], None]) -> Verdict:
        verdict = self.verdict
        with (
            timing.timed("testbed"),
            devices.PoisonWatch(self.case.device, self._blame_for_poison) as watch,
            devices.comparable(self.case.device, "bitwise" in self.case.oracles),
            quiet(),
            leftovers.dropped_now_and_then(),
            warnings.catch_warnings(action="ignore"),
        ):
            try:
                assert self.case.is_direct or self.example
                procedure(self)
            except Stop as stop:
                verdict.status, verdict.reason = stop.status, stop.reason
                if stop.mismatch:
                    self.note(stop.mismatch)
        if watch.error:
            verdict = replace(self._when_poisoned, poisoned=True)
            if not verdict.mismatch:
                verdict.status, verdict.reason = Status.SKIPPED, watch.reason
        found = verdict.mismatch
        if found and found.exemption and self.case.strict and EXEMPTIONS[found.exemption].ground is Ground.REFERENCE:
            verdict.status, verdict.reason = Status.SKIPPED, f"its difference from eager needs {found.needs}"
            verdict.mismatch, verdict.exemption = None, found.exemption
        elif found:
            is_outside = verdict.outside_precondition and not self.case.strict
            verdict.status, verdict.fired = Status.OUTSIDE if is_outside else Status.FAILED, True
        verdict.seconds = timing.collect()
        return verdict
