"""A pass may raise on a graph that its host's partitioner or earlier passes would never let through."""

from collections.abc import Sequence
from dataclasses import replace

from fxlab.exemptions import EXEMPTIONS
from fxlab.findings.replaying import Judge
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.mismatch import Symptom
from fxlab.subjects.subject import Subject

_EXEMPTION = EXEMPTIONS["host-pipeline"]


def _can_be_spared(subject: Subject, case: Case, verdict: Verdict) -> bool:
    assert verdict.mismatch is not None
    raises = verdict.mismatch.symptom is Symptom.SUBJECT_RAISES and not verdict.mismatch.exemption
    return raises and case.grants(_EXEMPTION.name) and subject.is_in_host_pipeline()


def _shows(failure: Verdict, in_pipeline: Verdict) -> bool:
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
    return case, replace(verdict, mismatch=_EXEMPTION.given_to(verdict.mismatch, needs))  # type: ignore[arg-type]
