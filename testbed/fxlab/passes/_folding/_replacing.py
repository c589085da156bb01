"""Asking the caller's `replacement_fn` what takes each constant's place."""

from functools import partial

from torch import Tensor
from torch.fx import Node

from fxlab.passes._folding._plan import FoldPlan, Options
from fxlab.passes._folding._rewrite import Edits


def tensors_to_store(edits: Edits, plan: FoldPlan, options: Options) -> dict[Node, Tensor]:
    """Puts in the nodes that the caller builds, and returns what is left to be stored."""
    tensors, _ = plan.tensors_and_literals()
    if options.replacement_fn is None:
        return tensors
    built: dict[Node, Node] = {}
    for node, tensor in list(tensors.items()):
        replacement = edits.build_before(node, partial(options.replacement_fn, node, tensor))
        if isinstance(replacement, Node) and replacement in edits.added:
            replacement.meta = node.meta | replacement.meta
            built[node] = replacement
            del tensors[node]
        elif isinstance(replacement, Tensor):
            tensors[node] = replacement.detach()
        elif replacement is not None:
            raise TypeError(
                f"replacement_fn must return a new node, a tensor or None; got {replacement!r} for {node.name!r}"
            )
    going = {*plan.removed, *plan.values}
    for node in edits.added:
        for source in going.intersection(node.all_input_nodes):
            raise ValueError(f"replacement_fn made {node.name!r} read {source.name!r}, which is being folded away")
    edits.inline(built)
    return tensors
