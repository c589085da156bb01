"""A pass may raise on a graph that its host's partitioner or earlier passes would never let through."""

from collections.abc import Sequence
from dataclasses import replace

from fxlab.findings.replaying import Judge
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.mismatch import Symptom
from fxlab.subjects.subject import Subject


def as_the_pipeline_meets_it(
    subject: Subject, judge: Judge, forms: Sequence[tuple[Case, Verdict]]
) -> tuple[Case, Verdict]:
    """`forms` are those of one failure, smallest first. It is outside the domain if the pipeline meets none."""
    case, verdict = forms[0]
    assert verdict.mismatch is not None
    if verdict.mismatch.symptom is not Symptom.SUBJECT_RAISES or not subject.is_in_host_pipeline(case.ir):
        return case, verdict
    if judge(replace(case, in_pipeline=True)).status not in (Status.PASSED, Status.SKIPPED):
        return case, verdict
    for other, its in forms[1:]:
        met = judge(replace(other, in_pipeline=True)).mismatch if other.program is not case.program else None
        if met and its.mismatch and met.origin == its.mismatch.origin:
            return other, its
    needs = f"a graph that {subject.host.name}'s pipeline doesn't give to the pass"
    return case, replace(verdict, mismatch=replace(verdict.mismatch, needs=needs))
