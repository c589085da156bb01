"""One check of one bug's pass, followed until it finds that bug."""

import io
import traceback
from contextlib import redirect_stderr, redirect_stdout, suppress
from unittest import mock

from benchmarks.checking import CpuClock, check_afresh, seconds_checking_scripts
from benchmarks.real_bugs.calls import Calls, calls_of
from fxgen.program import storage
from fxgen.program.running import plain_cond
from fxlab.search.loop import Search

_NO_SEVERITY = -1  # no finding is worth stopping for: it may be another bug in the same pass


class _Caught(BaseException):
    """It passes every handler of errors on its way out of the search."""


def _calls(program):
    with plain_cond():
        return calls_of(program.module(), *program.example())


class _Observer:
    """It sees each program and finding, and tells the search nothing. The clock stands still while it works."""

    def __init__(self, bug):
        self.bug, self.clock = bug, CpuClock()
        self.reached = self.fired = False
        self.result = self.finding = None
        self.others = {}  # findings by id

    def saw_program(self, program, verdict):
        if self.fired or (self.reached and not verdict.fired):
            return
        calls = Calls()
        with suppress(Exception):  # eager raises on it
            calls = _calls(program)
        if calls.has(self.bug.operators):
            self.reached, self.fired = True, verdict.fired

    def saw_result(self, result):
        self.result = result
        for finding in result.findings:
            if finding.id in self.others:
                continue
            if self.bug.explains(finding.kind, finding.message, _calls(storage.load(finding.replay["program"]))):
                self.finding = finding
                raise _Caught
            self.others[finding.id] = finding

    def check(self, seed, budget):
        real_judge, real_step = Search.judge, Search.step

        def judge(search, case):
            verdict = real_judge(search, case)
            with self.clock.stopped():
                self.saw_program(case.program, verdict)
            return verdict

        def step(search):
            real_step(search)
            with self.clock.stopped():
                self.saw_result(search.result)

        subject = self.bug.family or self.bug.witness().PASS
        with mock.patch.multiple(Search, judge=judge, step=step), suppress(_Caught):
            check_afresh(subject, self.clock, _NO_SEVERITY, ir=self.bug.ir, seed=seed, budget=budget)


def _described(finding):
    return finding and {key: getattr(finding, key) for key in ("kind", "message", "source", "ir", "caveat")}


def measure(bug, seed, budget):
    """A row of the results. Only its "details" tell which bug it is. Call it in a process of its own."""
    observer, error, trace, earlier = _Observer(bug), None, None, seconds_checking_scripts()
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            observer.check(seed, budget)
    except Exception as raised:
        error, trace = type(raised).__name__, traceback.format_exc()
    checking_scripts = seconds_checking_scripts() - earlier
    seconds = observer.clock() + checking_scripts
    return {
        "reached": observer.reached,
        "fired": observer.fired,
        "caught": bool(observer.finding) and seconds <= budget,
        "caught_late": bool(observer.finding) and seconds > budget,
        "seconds": round(seconds, 1),
        "seconds_checking_scripts": round(checking_scripts, 1),
        "tried": observer.result.tried if observer.result else 0,
        "sketched": observer.result.sketched if observer.result else 0,
        "other_findings": len(observer.others),
        "error": error,
        "details": {
            "finding": _described(observer.finding),
            "other_findings": [_described(finding) for finding in observer.others.values()],
            "traceback": trace,
        },
    }
