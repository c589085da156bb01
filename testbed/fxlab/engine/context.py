"""What every way of judging a program starts from."""

import io
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from torch._dynamo.exc import RestartAnalysis

from fxgen import Inputs, Program
from fxgen.program.calls import Call
from fxgen.program.running import plain_cond
from fxlab.capture.routes import IR, captures_without_checks, flat
from fxlab.engine.outcome import CAPTURE, FAILED, PASSED, SKIPPED, Outcome, Stop
from fxlab.engine.plan import Plan
from fxlab.engine.schedule import Scheduled, input_maker, schedule
from fxlab.errors import UsageError
from fxlab.oracles.exceptions import from_exception, gist
from fxlab.oracles.observation import Observation, Probe, Runnable, observe
from fxlab.oracles.state import slots
from fxlab.subjects.torch_passes import as_captured
from fxlab.timing import timed


@dataclass(frozen=True)
class Request:
    """One program to judge. It can be sent to another process."""

    subject: int
    program: Program
    ir: str
    seed: int = 0
    calls: tuple[Scheduled, ...] = ()  # a stored finding's, made before the usual ones
    explain: bool = False  # also work out what a reader of the finding needs
    trusts_capture: bool = False  # don't check a failure against the untouched graph
    passes: int | None = None  # run only so many of the passes


@contextmanager
def quiet() -> Iterator[None]:
    """Torch logs and prints at length about graphs that it can't handle. The report says so instead."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    # Any handler here, such as pytest's, makes torch prepare a structured trace of every capture.
    tracing = logging.getLogger("torch.__trace")
    handlers, tracing.handlers = tracing.handlers, []
    try:
        with redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
        tracing.handlers = handlers


@dataclass
class Trial:
    plan: Plan
    request: Request
    outcome: Outcome = field(default_factory=lambda: Outcome(PASSED))
    calls: list[Scheduled] = field(default_factory=list)
    inside_contract: bool = True

    @property
    def program(self) -> Program:
        return self.request.program

    @property
    def device(self) -> str:
        return self.plan.job.device

    @property
    def ir(self) -> IR | None:
        return self.plan.ir_named(self.request.ir)

    @cached_property
    def eager(self) -> Runnable:
        net = self.program.module(self.device)
        return Runnable(net, slots(net, "eager"), context=plain_cond)

    @property
    def example_call(self) -> Scheduled:
        return Call(self.program.bindings), "example"

    @cached_property
    def example(self) -> Observation:
        (seen,) = observe(self.eager, self.probes([self.example_call]))
        if seen.error is not None:
            raise Stop(SKIPPED, f"eager raises {gist(seen.error)}")
        return seen

    @cached_property
    def _fresh_inputs(self) -> Callable[[Call], Inputs]:
        return input_maker(self.program, self.device)

    def inputs(self, call: Call | None = None) -> list[Any]:
        return flat(self._fresh_inputs(call or Call(self.program.bindings)))

    def probes(self, calls: list[Scheduled] | None = None) -> list[Probe]:
        calls = self.calls if calls is None else calls
        return [Probe(partial(self._fresh_inputs, call), call.seed + 1, role) for call, role in calls]

    def schedule(self, admits: Callable[[Call], bool] = lambda call: True, breaking: bool = True) -> None:
        self.calls = [
            *self.request.calls,
            *schedule(self.program, self.request.seed, self.plan.oracles, admits, breaking),
        ]

    @contextmanager
    def capturing(self) -> Iterator[None]:
        try:
            with timed("capture"):
                yield
        except (Stop, UsageError):
            raise
        except Exception as error:
            mismatch = from_exception("exception", "capture raises", error)
            # Export and dynamo run PyTorch's assert inserter while they capture.
            in_subject = self.plan.subject._passes == (as_captured,) and (
                "runtime_assert.py" in mismatch.traceback or captures_without_checks(self.program, self.ir, self.device)
            )
            if in_subject:
                raise Stop(FAILED, mismatch=mismatch) from error
            raise Stop(CAPTURE, f"capture raises {gist(error)}") from error

    @contextmanager
    def applying(self, name: str = "the pass") -> Iterator[None]:
        try:
            with timed("pass"):
                yield
        except (Stop, UsageError, RestartAnalysis):  # the last is how a backend asks dynamo to trace again
            raise
        except self.plan.subject._refusals as error:
            raise Stop(SKIPPED, f"refused with {gist(error)}") from error
        except (Exception, SystemExit) as error:
            self.outcome.fired = True
            kind = "memory" if isinstance(error, MemoryError) else "exception"
            raise Stop(FAILED, mismatch=from_exception(kind, f"{name} raises", error)) from error
