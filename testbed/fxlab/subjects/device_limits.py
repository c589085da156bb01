"""Differences that show in eager's kernels, and that the host's device would never meet."""

import re

from fxlab.irs.domain import Domain
from fxlab.judge.variant import Variant
from fxlab.oracles.mismatch import Symptom
from fxlab.subjects.hosts import Host

_EXACT_IN_FLOAT32 = 2**24
_ABOUT_EMPTY_TENSORS = re.compile("empty|zero.?size", re.IGNORECASE)


def _has_a_huge_integer(variant: Variant) -> bool:
    """In the failing call. Those with ordinary values came before it, and have passed."""
    inputs = [x for last in variant.trial.verdict.calls[-1:] for x in variant.trial.inputs(last.call)]
    return any((x.abs().double() > _EXACT_IN_FLOAT32).any() for x in inputs if not x.is_floating_point())


def beyond_the_device(host: Host, name: str, asked: Domain, variant: Variant, symptom: Symptom) -> str:
    """What a failure of the pass `name` needs, or "". `asked` is what the user has said of its domain."""
    if host.reads_metadata and variant.noted and variant.trial.verdict.calls:
        return f"a backend that ignores meta[{min(variant.noted)!r}]"
    if not host.is_a_device:
        return ""
    if asked.finite is not False and symptom is Symptom.VALUE and _has_a_huge_integer(variant):
        return "an integer input above 2**24"
    has_an_empty_tensor = any(0 in (kind.shape or ()) for kind in variant.case.program.types().values())
    if asked.static is not False and has_an_empty_tensor and not _ABOUT_EMPTY_TENSORS.search(name):
        return "an empty tensor"
    return ""
