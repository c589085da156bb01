"""Shrinking a failure, by the cheapest route that leads to one that the real capture confirms."""

import time
from dataclasses import replace
from functools import partial

from fxgen import Program
from fxgen.toolkit import Settings, reduce, suited_to
from fxlab import timing
from fxlab.findings.causes import cause_of
from fxlab.findings.replaying import Judge
from fxlab.irs.ir import IR, is_symbolic
from fxlab.irs.whole import still_to_keep
from fxlab.judge.case import Case
from fxlab.judge.verdict import Verdict
from fxlab.oracles.mismatch import Severity, Symptom

_SHRINK_SECONDS = 25.0


def shows_again(case: Case, first: Verdict, second: Verdict) -> bool:
    if not (second.failed and first.mismatch and second.mismatch):
        return False
    # A graph often raises only because a wrong result goes on to an operator that can't take it.
    if first.mismatch.symptom is Symptom.GRAPH_RAISES and second.mismatch.severity is Severity.SILENT:
        return True
    # So does a pass that traces its result again.
    if first.mismatch.symptom is Symptom.SUBJECT_RAISES and second.mismatch.symptom in (Symptom.SHAPE, Symptom.DTYPE):
        return first.mismatch.raised is not None and any(name == "run_node" for _, name in first.mismatch.raised.frames)
    return cause_of(case.program, second).by_appearance().explains(cause_of(case.program, first))


def _keeping_only_what_it_has(case: Case, verdict: Verdict) -> Case:
    """So that a reproducer asks the capture to keep no operator that isn't in the graph."""
    present = {node.operator for node in verdict.nodes}
    return replace(case, whole=still_to_keep(case.whole, present)) if present else case


def _is_late(deadline: float) -> bool:
    return time.monotonic() > deadline or timing.deadline.has_passed()


def shrunk(judge: Judge, case: Case, verdict: Verdict, settings: Settings, sketch: IR | None) -> tuple[Case, Verdict]:
    """Once the check's deadline has passed, it gives what it has got."""
    case = replace(_keeping_only_what_it_has(case, verdict), watched=True, thorough=True)
    if timing.deadline.has_passed():
        return case, verdict
    if case.earlier and shows_again(case, verdict, plain := judge(replace(case, earlier=""))):
        case, verdict = replace(case, earlier=""), plain
    assert verdict.mismatch is not None
    kind, roomy = verdict.mismatch.kind, suited_to(settings, [case.program])

    def fails(route: str, program: Program) -> bool:
        ir = sketch if sketch and route == "sketch" and (sketch.symbolic or not is_symbolic(program)) else case.ir
        trusting = ir is case.ir and route != "blaming"
        candidate = replace(case, program=program, ir=ir, calls=(), shrinking=kind, trusts_capture=trusting)
        return shows_again(case, verdict, judge(candidate))

    # Skipping the untouched graph halves the cost, and a sketch is cheaper still. Either can lead astray.
    lacks_sizes = bool(sketch and not sketch.symbolic) and is_symbolic(case.program)
    sketched = bool(sketch) and kind != "hang" and (lacks_sizes or fails("sketch", case.program))
    for route in ("sketch", "trusting", "blaming")[not sketched :]:
        deadline = time.monotonic() + _SHRINK_SECONDS
        program = reduce(case.program, roomy, partial(fails, route), partial(_is_late, deadline))
        if program is case.program:
            if route == "sketch":
                continue
            break
        smaller = replace(case, program=program, calls=())
        if shows_again(case, verdict, confirmed := judge(smaller)):
            return _keeping_only_what_it_has(smaller, confirmed), confirmed
    return case, verdict
