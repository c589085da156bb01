"""Which nodes of a rewritten graph stand for which nodes of the graph before. A retrace renames them all."""

from collections import Counter, defaultdict
from collections.abc import Callable
from difflib import SequenceMatcher
from operator import attrgetter
from typing import Any

from torch import fx

from fxlab.judge.fingerprint import Row


def operands(node: fx.Node) -> list[fx.Node]:
    """In the order of its arguments, with repeats."""
    found: list[fx.Node] = []
    fx.node.map_arg((node.args, node.kwargs), found.append)
    return found


def _calls(gm: fx.GraphModule) -> dict[fx.Node, Any]:
    """What each node does, whatever it is applied to."""
    calls: dict[fx.Node, Any] = {}
    for node in gm.graph.nodes:
        row = Row(gm, node)
        calls[node] = (node.op, len(operands(node))) if node.op in ("placeholder", "output") else row.call
        if row.attribute and isinstance(branch := attrgetter(node.target)(gm), fx.GraphModule):
            calls[node] += (branch.code,)
    return calls


def namesakes(before: fx.GraphModule, after: fx.GraphModule) -> dict[fx.Node, fx.Node]:
    """By name and target, but not where calls of that target have come or gone: a retrace then renumbers the rest."""
    old_counts, new_counts = (Counter(node.target for node in gm.graph.nodes) for gm in (before, after))
    old = {(node.name, node.target): node for node in before.graph.nodes}
    steady = [node for node in after.graph.nodes if old_counts[node.target] == new_counts[node.target]]
    return {node: old[node.name, node.target] for node in steady if (node.name, node.target) in old}


def twins(before: fx.GraphModule, after: fx.GraphModule) -> dict[fx.Node, fx.Node]:
    """For each node of `after` that makes the same call as a node of `before`, that node."""
    unpaired = defaultdict(list)
    for node, call in _calls(before).items():
        unpaired[call].append(node)
    calls, by_name = _calls(after), namesakes(before, after)
    paired: dict[fx.Node, fx.Node] = {}

    def agreement(new: fx.Node, old: fx.Node) -> list[bool]:
        return [paired.get(mine) is theirs for mine, theirs in zip(operands(new), operands(old))]

    def pair(new: fx.Node, sign: Callable[[fx.Node, fx.Node], bool]) -> None:
        if new not in paired and (likely := [old for old in unpaired[calls[new]] if sign(new, old)]):
            paired[new] = max(likely, key=lambda old: sum(agreement(new, old)))
            unpaired[calls[new]].remove(paired[new])

    def has_the_same_reader(new: fx.Node, old: fx.Node) -> bool:
        return any((new, old) in zip(operands(user), operands(paired[user])) for user in new.users if user in paired)

    # From the surest sign of a twin to the weakest.
    for sign in (
        lambda new, old: new.name == old.name and all(agreement(new, old)),
        lambda new, old: all(agreement(new, old)),
        lambda new, old: by_name.get(new) is old or any(agreement(new, old)),
    ):
        for node in calls:
            pair(node, sign)
    for node in reversed(calls):
        pair(node, has_the_same_reader)
    return paired


def changed_nodes(before: fx.GraphModule, after: fx.GraphModule) -> set[fx.Node]:
    """Those of either graph that have no twin, that were moved, or that read another value than their twin does."""
    paired = twins(before, after)
    kept = set(paired.values())

    def is_rewired(new: fx.Node) -> bool:
        # To read the replacement of a node that is gone is no change.
        pairs = zip(operands(new), operands(paired[new]))
        return any(paired.get(mine) is not theirs and (mine in paired or theirs in kept) for mine, theirs in pairs)

    old_order = [node for node in before.graph.nodes if node in kept and node.op.startswith("call")]
    new_order = [paired[node] for node in after.graph.nodes if node in paired and node.op.startswith("call")]
    runs = SequenceMatcher(None, old_order, new_order, autojunk=False).get_matching_blocks()
    moved = set(old_order) - {node for start, _, length in runs for node in old_order[start : start + length]}
    same = {node for new, old in paired.items() if old not in moved and not is_rewired(new) for node in (new, old)}
    return {*before.graph.nodes, *after.graph.nodes} - same
