"""All of the bugs, and the rule that splits them into two sets."""

import hashlib

from benchmarks.real_bugs.held_out.bugs import BUGS as HELD_OUT
from benchmarks.real_bugs.tuning.bugs import BUGS as TUNING

SETS = {"tuning": TUNING, "held-out": HELD_OUT, "all": TUNING + HELD_OUT}
# fxlab had met these before the benchmark was written, so they can't be held out.
SEEN_BEFORE = (
    "transposed_conv_batch_norm",
    "shared_conv_two_batch_norms",
    "sequential_conv_batch_norm",
    "constant_prop_freezes_rand",
    "mm_add_ignores_alpha",
    "round_ties_away_from_zero",
)


def names_to_hold_out(bugs):
    """Every third, by project and then by the name's hash. One that was seen before passes its turn to the next."""
    ordered = sorted(bugs, key=lambda bug: (bug.project, hashlib.sha256(bug.name.encode()).hexdigest()))
    chosen = set()
    for position, bug in enumerate(ordered):
        if len(chosen) <= position // 3 and bug.name not in SEEN_BEFORE:
            chosen.add(bug.name)
    return chosen


def label_of(bug):
    """What to call it in output that anyone may read."""
    return f"held_out_{HELD_OUT.index(bug) + 1}" if bug.held_out else bug.name
