"""The programs that are one step plainer than a finding's, and on which the pass is right. They say what it needs."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from fxgen import Program
from fxgen.toolkit import classes, reduce
from fxlab.findings.replaying import Judge
from fxlab.irs.ir import is_symbolic
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.mismatch import Symptom
from fxlab.search.plan import Plan

_MOST, _MOST_IF_SLOW = 8, 3


def _digest(program: Program) -> str:
    leaves = [(leaf.kind, leaf.type.dtype, str(leaf.type.shape), leaf.layout, leaf.fill) for leaf in program.leaves]
    return hashlib.sha256(f"{classes(program, 'cpu')}{leaves}".encode()).hexdigest()[:6]


def plainer_cases(plan: Plan, case: Case) -> Iterator[tuple[str, Case]]:
    """Each with a digest, and on a sketch if there is one. The longest come first: they still have the pattern."""
    programs: list[Program] = []

    def note(program: Program) -> bool:
        programs.append(program)
        return False

    reduce(case.program, plan.settings, note, lambda: False)
    for program in sorted(filter(len, programs), key=len, reverse=True):
        sketch = None if is_symbolic(program) else plan.sketch_of(case.ir)
        yield _digest(program), replace(case, program=program, calls=(), ir=sketch or case.ir)


def near_misses(plan: Plan, judge: Judge, case: Case, verdict: Verdict) -> list[str]:
    """Their digests."""
    assert verdict.mismatch is not None
    if verdict.mismatch.needs or verdict.mismatch.symptom is Symptom.FATAL:
        return []
    most = _MOST_IF_SLOW if (plan.sketch_of(case.ir) or case.ir).is_slow else _MOST
    tried = islice(plainer_cases(plan, case), most)
    return sorted({digest for digest, plainer in tried if judge(plainer).status is Status.PASSED})
