"""Ours against PyTorch's: every built-in comparison, one file a system."""

from fxlab.bench.cases import Contest
from fxlab.bench.comparisons import asserts, folding, shapes, tracer, tracker

SYSTEMS: dict[str, tuple[Contest, ...]] = {
    "folding": folding.COMPARISONS,
    "shapes": shapes.COMPARISONS,
    "asserts": asserts.COMPARISONS,
    "tracer": tracer.COMPARISONS,
    "tracker": tracker.COMPARISONS,
}
