"""Where programs come from, in the order in which the sources are offered a turn. Importing this costs no torch."""

SOURCES = {
    "baseline": "replays:Baseline",
    "as-given": "own_examples:AsGiven",
    "stored": "replays:Stored",
    "given": "given:Given",
    "earlier-passes": "revisits:Revisits",
    "strategy": "strategy:Strategy",
    "trimming": "trimming:Trimming",
    "reuse": "lost_rewrites:Reuse",
    "lost-rewrites": "lost_rewrites:LostRewrites",
    "widening": "widening:Widening",
    "sizes": "sweeps:SizeSweep",
    "dynamic": "chance:Dynamic",
    "frontier": "frontier:Following",
    "sweep": "sweeps:PatternSweep",
    "stacking": "stacking:Stacking",
    "near-misses": "sweeps:NearMissSweep",
    "screened": "chance:Screened",
    "examples": "chance:VariedExamples",
    "variations": "chance:Variations",
    "fresh": "chance:Fresh",
}
