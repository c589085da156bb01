"""A pass may fail on a graph that its host's partitioner or earlier passes would never let through."""

from collections.abc import Sequence
from dataclasses import replace

from fxlab.findings.replaying import Judge
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.mismatch import Symptom
from fxlab.subjects.subject import Subject


def _raises(verdict: Verdict) -> bool:
    return verdict.mismatch is not None and verdict.mismatch.symptom is Symptom.SUBJECT_RAISES


def _can_be_spared(subject: Subject, case: Case, verdict: Verdict) -> bool:
    assert verdict.mismatch is not None
    if verdict.mismatch.needs or verdict.mismatch.symptom is Symptom.FATAL or not subject.is_in_host_pipeline(case.ir):
        return False
    return _raises(verdict) or case.ir.name in subject.host.pipeline.partitioned  # type: ignore[union-attr]


def _shows(failure: Verdict, in_pipeline: Verdict) -> bool:
    """The pipeline's result can't be run, so a wrong rewrite is taken to show wherever the pass rewrites anything."""
    if not _raises(failure):
        return in_pipeline.fired
    return bool(failure.mismatch and in_pipeline.mismatch and in_pipeline.mismatch.origin == failure.mismatch.origin)


def as_the_pipeline_meets_it(
    subject: Subject, judge: Judge, forms: Sequence[tuple[Case, Verdict]]
) -> tuple[Case, Verdict]:
    """`forms` are those of one failure, smallest first. It is outside the domain if the pipeline meets none."""
    case, verdict = forms[0]
    if not _can_be_spared(subject, case, verdict):
        return case, verdict
    smallest = judge(replace(case, in_pipeline=True))
    if smallest.status not in (Status.PASSED, Status.SKIPPED) or _shows(verdict, smallest):
        return case, verdict
    for other, its in forms[1:]:
        if other.program is not case.program and _shows(its, judge(replace(other, in_pipeline=True))):
            return other, its
    needs = f"a graph that {subject.host.name}'s pipeline doesn't give to the pass"
    return case, replace(verdict, mismatch=replace(verdict.mismatch, needs=needs))  # type: ignore[type-var]
