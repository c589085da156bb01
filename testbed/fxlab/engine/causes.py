"""Telling whether two failures have one cause. It is a heuristic: it can merge two causes or split one."""

from __future__ import annotations

import re
from collections import Counter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fxgen import Program
    from fxlab.engine.outcome import Outcome

Cause = dict[str, Any]
_LEAST_SHARED_PATH = 0.7  # of the instructions that either failure ran
_KEYWORD = re.compile(r"(\w+)=(?!=)")


def _oddities(program: Program) -> list[str]:
    """What is unusual in the program. After shrinking, the failure needs each."""
    found = {name for step in program.steps for name in _KEYWORD.findall(step.code)}
    uses = Counter([*program.outputs, *(value for step in program.steps for value in step.reads)])
    if any(uses[value] > 1 for step in program.steps for value in step.ids):
        found.add("a second user")
    if any(leaf.fill == "normal" and "float" not in leaf.type.dtype for leaf in program.leaves):
        found.add("no float")
    return sorted(found)


def cause_of(program: Program, outcome: Outcome) -> Cause:
    assert outcome.mismatch is not None
    return {
        "kind": outcome.mismatch.kind,
        "origin": outcome.mismatch.origin,
        "rewritten": list(outcome.rewritten),
        "coverage": sorted(outcome.coverage),
        "needs": _oddities(program) if outcome.coverage else [],
    }


def explains(known: Cause, new: Cause) -> bool:
    """Whether a shrunk failure explains another: the same exception, rewrite or path through the pass."""
    if "exception" in (known["kind"], new["kind"]) or not (known["coverage"] or known["rewritten"]):
        return (known["kind"], known["origin"]) == (new["kind"], new["origin"])
    first, second, same_kind = set(known["coverage"]), set(new["coverage"]), known["kind"] == new["kind"]
    # The same operator can be removed by two parts of a pass, such as a fusion and the dead-code sweep after it.
    if first and second and len(first & second) < _LEAST_SHARED_PATH * len(first | second):
        return False
    # Two conditions that a rewrite forgets to test take the same path through it.
    if not set(known.get("needs", ())) <= set(new.get("needs", ())):
        return False
    if first and first <= second and same_kind:
        return True
    return bool(known["rewritten"]) and set(known["rewritten"]) <= set(new["rewritten"]) and (bool(first) or same_kind)


def same_cause(known: Cause, new: Cause) -> bool:
    """For two shrunk failures. The later may be the plainer form of the earlier."""
    comparable = known["kind"] == new["kind"] or known.get("needs", []) == new.get("needs", [])
    return explains(known, new) or (comparable and explains(new, known))
