"""Shrinking a failure, by the cheapest route that leads to one that the real capture confirms."""

import time
from dataclasses import replace
from functools import partial

from fxgen import Program
from fxgen.edit.reduction import reduce
from fxlab.capture.routes import is_symbolic
from fxlab.engine.context import Request
from fxlab.engine.outcome import FAILED, Outcome
from fxlab.engine.plan import SKETCH, Plan
from fxlab.engine.sandbox import Sandbox

_SHRINK_SECONDS = 25.0
_HANG_WHILE_SHRINKING = 2.0  # seconds; the result is confirmed with the full limit
# One bug shows as any of these, by the program that it meets.
_WRONG_RESULT = ("values", "structure", "error", "sizes", "state", "randomness")


def _alike(first: Outcome, second: Outcome) -> bool:
    if second.status != FAILED or not (first.mismatch and second.mismatch):
        return False
    if first.mismatch.kind in _WRONG_RESULT and second.mismatch.kind in _WRONG_RESULT:
        return True
    same_origin = first.mismatch.origin == second.mismatch.origin or first.mismatch.kind == "checks"
    return first.mismatch.kind == second.mismatch.kind and same_origin


def shrunk(plan: Plan, sandbox: Sandbox, request: Request, outcome: Outcome) -> tuple[Request, Outcome]:
    assert outcome.mismatch is not None
    hangs = outcome.mismatch.kind == "hang"
    timeout = min(_HANG_WHILE_SHRINKING, plan.job.timeout) if hangs else None

    def fails(route: str, program: Program) -> bool:
        ir = SKETCH + request.ir if route == "sketch" and not is_symbolic(program) else request.ir
        trusting = ir == request.ir and route != "blaming"
        candidate = replace(request, program=program, ir=ir, calls=(), trusts_capture=trusting)
        return _alike(outcome, sandbox.run(candidate, timeout))

    # Skipping the untouched graph halves the cost, and a sketch is cheaper still. Either can lead astray.
    sketched = plan.sketches(request.ir) and not hangs
    sketched = sketched and (is_symbolic(request.program) or fails("sketch", request.program))
    for route in ("sketch", "trusting", "blaming")[not sketched :]:
        deadline = time.monotonic() + _SHRINK_SECONDS
        program = reduce(request.program, plan.settings, partial(fails, route), lambda: time.monotonic() > deadline)
        smaller = request if program is request.program else replace(request, program=program, calls=())
        if hangs and smaller is request:
            break
        if _alike(outcome, explained := sandbox.run(replace(smaller, explain=True))):
            return smaller, explained
    return request, outcome
