"""Whether a pass's rewrite ran. Clean-up, bookkeeping and a retrace don't count, unless they are all that it does."""

from collections import Counter
from collections.abc import Set
from dataclasses import dataclass
from typing import Any

from fxlab.judge.fingerprint import Fingerprint


@dataclass(frozen=True)
class Purpose:
    """What a pass is for, going by its code."""

    cleans_up: bool = False  # it removes dead code, and does nothing else
    annotates: bool = False  # it writes metadata, and edits no graph
    retraces: bool = False  # it makes the graph again, and edits nothing
    editing_lines: frozenset[tuple[str, int]] = frozenset()  # empty if a library may edit the graph on its behalf


class Change:
    """What one run of a pass did to a graph."""

    def __init__(self, before: Fingerprint, after: Fingerprint) -> None:
        self.before, self.after = before, after
        # In anything but names and metadata.
        self.changed = (before.lifted, before.attributes) != (after.lifted, after.attributes) or (
            not before.has_the_rows_of(after) and before.values() != after.values()
        )
        self.is_in_place = not {row.node for row in before.rows}.isdisjoint(row.node for row in after.rows)
        self.touched = self.changed or [row.meta for row in before.rows] != [row.meta for row in after.rows]
        was, now = (before.calls(), after.calls()) if self.changed else ({}, {})
        # The operators of the nodes that are gone, or that have lost all their users.
        self.rewritten = {call[0] for call, used in was.items() if call not in now or used > now[call]}
        had, has = (Counter(call[0] for call in calls) for calls in (was, now))
        self.dropped = set(had - has) if has < had else set()  # operators that went with none put in
        self.noted = self._new_keys() if self.changed and has <= had else set()  # metadata in the place of operators

    @property
    def calls(self) -> frozenset[Any]:
        """Those that came or went, each with whether its result is used."""
        old, new = ({(*row.call, row.used) for row in side.rows} for side in (self.before, self.after))
        return frozenset(old ^ new)

    @property
    def only_sweeps(self) -> bool:
        """It took out only nodes that feed no output, as a closing `eliminate_dead_code()` does on any IR."""
        before, after = self.before, self.after
        return self.is_in_place and set(after.values()) <= set(before.values()) and after.outputs() == before.outputs()

    def _new_keys(self) -> set[str]:
        old, new = ({str(key) for row in side.rows for key in row.meta} for side in (self.before, self.after))
        return new - old

    def _live_part_differs(self, loosely: bool) -> bool:
        new_weights = not set(self.after.lifted) <= set(self.before.lifted)
        return new_weights or self.before.live_values(loosely) != self.after.live_values(loosely)

    def fired(self, purpose: Purpose, lines: Set[tuple[str, int]]) -> bool:
        """`lines` are those of the pass that ran, if they were followed."""
        before, after = self.before, self.after
        if self.is_in_place:
            notes = {row.node: row.meta for row in before.rows} if purpose.annotates else {}
            if any(notes.get(row.node, row.meta) != row.meta for row in after.rows):
                return True
            added = self.changed and Counter(after.values()) - Counter(before.values())
            return self.changed and (purpose.cleans_up or bool(added) or self._live_part_differs(loosely=False))
        if purpose.retraces or (purpose.annotates and self._new_keys()):
            return True
        # A retrace can take operators apart by itself, so the pass's own code must have had a hand in it.
        if not self.changed or (purpose.editing_lines and lines and purpose.editing_lines.isdisjoint(lines)):
            return False
        return (purpose.cleans_up and len(after.calls()) < len(before.calls())) or self._live_part_differs(loosely=True)
