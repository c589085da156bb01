"""Differences that show in eager's kernels, and that the host's device would never meet."""

from fxlab.judge.variant import Variant
from fxlab.oracles.mismatch import Symptom
from fxlab.subjects.hosts import Host

_EXACT_IN_FLOAT32 = 2**24


def beyond_the_device(host: Host, variant: Variant) -> str:
    """What the trial's failure needs, or "". Its calls with ordinary values came first, and have passed."""
    verdict = variant.trial.verdict
    assert verdict.mismatch is not None
    if host.reads_metadata and variant.noted:
        return f"a backend that ignores meta[{min(variant.noted)!r}]"
    if host.small_integers and variant.case.finite and verdict.mismatch.symptom is Symptom.VALUE:
        integers = [x for x in variant.trial.inputs(verdict.calls[-1].call) if not x.is_floating_point()]
        if any((x.abs().double() > _EXACT_IN_FLOAT32).any() for x in integers):
            return "an integer input above 2**24"
    return ""
