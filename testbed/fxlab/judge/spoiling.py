"""Making a pass's result plainly wrong where the pass rewrote it. A check that passes such a result shows nothing."""

import operator
from collections import Counter
from collections.abc import Collection
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves, tree_map

from fxlab.judge.firing import Change

_INDICES = (torch.int32, torch.int64)


def _wrong(x: Any) -> Any:
    if not isinstance(x, torch.Tensor):
        return not x if type(x) is bool else x + 1 if type(x) in (int, float) else x
    if x.is_quantized:
        return x
    if x.dtype in _INDICES:
        return torch.where(x > 0, x - 1, 1)  # an index mostly stays in range
    if not (x.is_floating_point() or x.is_complex()):
        return (~x.long() if x.dtype != torch.bool else ~x).to(x.dtype)
    wide = x.float() if x.itemsize == 1 else x
    return (wide + wide.abs() + 1).to(x.dtype)


def spoilt(value: Any) -> Any:
    """Each float moves by its own size plus one, which only a tolerance of 1 or more lets through."""
    return tree_map(_wrong, value)


def _may_give_tensors(node: fx.Node) -> bool:
    known = node.meta.get("val", node.meta.get("example_value"))
    is_check = node.op == "call_function" and any(word in str(node.target) for word in ("_assert", "_check"))
    if known is None:
        return node.op not in ("placeholder", "output") and not is_check
    return node.op != "placeholder" and any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(known))


def sites_of_rewrite(change: Change) -> list[str]:
    """The names of the nodes through which the rewrite reaches the rest of the graph."""
    before, after = change.before, change.after
    old, new = before.values(loosely=True), after.values(loosely=True)
    common = set(old) & set(new)
    gone = Counter(row.call for row, value in zip(before.rows, old) if value not in common)
    affected, added = [], []
    for row in (row for row, value in zip(after.rows, new) if value not in common and _may_give_tensors(row.node)):
        affected.append(row.node)
        gone[row.call] -= 1
        added += [row.node] * (gone[row.call] < 0)
    # The value of a node in the middle of a decomposition may cancel, as the maximum does in a softmax.
    last = [node for node in added if not set(node.users) <= set(added)]
    first = [node for node in affected if set(node.all_input_nodes).isdisjoint(affected) and node.users]
    return [node.name for node in last or first]


def spoil_values(gm: fx.GraphModule, sites: Collection[str]) -> bool:
    """The results of these nodes, or else the outputs. False if it has neither."""
    output = gm.graph.output_node()
    named = [node for node in gm.graph.nodes if node.name in sites and node.op != "get_attr"]
    for node in (nodes := named or output.all_input_nodes):
        # A compiler follows `getitem` back to its operator, so nothing may come between them.
        items = [user for user in node.users if user.target is operator.getitem and isinstance(user.args[1], int)]
        for value in items if named and len(items) == len(node.users) else [node]:
            with gm.graph.inserting_after(value) if named else gm.graph.inserting_before(output):
                wrong = gm.graph.call_function(spoilt, (value,))
            wrong.meta = {key: value.meta[key] for key in ("val", "example_value", "tensor_meta") if key in value.meta}
            for user in [user for user in value.users if user is not wrong] if named else [output]:
                user.replace_input_with(value, wrong)
    return bool(nodes)
