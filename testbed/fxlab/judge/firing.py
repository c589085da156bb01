"""Whether a pass's rewrite ran. Clean-up, bookkeeping and a retrace don't count, unless they are all that it does."""

from collections import Counter
from dataclasses import dataclass

from fxlab.judge.coverage import Coverage
from fxlab.judge.fingerprint import Fingerprint


@dataclass(frozen=True)
class Purpose:
    """What a pass is for, going by its code."""

    cleans_up: bool = False  # it removes dead code, and does nothing else
    annotates: bool = False  # it writes metadata, and edits no graph
    retraces: bool = False  # it makes the graph again, and edits nothing
    editing_lines: frozenset[tuple[str, int]] = frozenset()  # empty if a library may edit the graph on its behalf


def fired(before: Fingerprint, after: Fingerprint, changed: bool, purpose: Purpose, coverage: Coverage) -> bool:
    in_place = after.shares_nodes_with(before)
    if purpose.annotates and _annotated(before, after, in_place):
        return True
    if not in_place:
        return purpose.retraces or (changed and _fired_on_a_copy(before, after, purpose, coverage))
    if not changed:
        return False
    added = Counter(after.values()) - Counter(before.values())
    return purpose.cleans_up or bool(added) or _live_part_differs(before, after, loosely=False)


def _annotated(before: Fingerprint, after: Fingerprint, in_place: bool) -> bool:
    if in_place:
        earlier = {row.node: meta for row, meta in zip(before.rows, before.meta)}
        return any(earlier.get(row.node, meta) != meta for row, meta in zip(after.rows, after.meta))
    old_keys, new_keys = ({key for meta in side.meta for key, _ in meta} for side in (before, after))
    return not new_keys <= old_keys


def _live_part_differs(before: Fingerprint, after: Fingerprint, loosely: bool) -> bool:
    new_weights = not set(after.lifted) <= set(before.lifted)
    return new_weights or before.live_values(loosely) != after.live_values(loosely)


def _fired_on_a_copy(before: Fingerprint, after: Fingerprint, purpose: Purpose, coverage: Coverage) -> bool:
    # A retrace can take operators apart by itself, so the pass's own code must have had a hand in it.
    if purpose.editing_lines and coverage.lines and purpose.editing_lines.isdisjoint(coverage.lines):
        return False
    has_cleaned_up = purpose.cleans_up and len(after.calls()) < len(before.calls())
    return has_cleaned_up or _live_part_differs(before, after, loosely=True)
