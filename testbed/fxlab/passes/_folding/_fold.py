"""`fold_constants`: replaces what depends only on weights with its value."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from fxlab.passes._folding._analysis import Analysis
from fxlab.passes._folding._attributes import attribute_targets, fresh_attribute_names, remove_unread
from fxlab.passes._folding._exported import analyse_program, rewrite_program
from fxlab.passes._folding._metadata import Meta, updated_metadata
from fxlab.passes._folding._plan import FoldPlan, Options, log, make_plan
from fxlab.passes._folding._reliance import checks_for
from fxlab.passes._folding._replacing import tensors_to_store
from fxlab.passes._folding._rewrite import editing


@dataclass(frozen=True)
class FoldResult:
    """What `fold_constants` did. True if it folded something; removing dead code alone doesn't count."""

    folded: tuple[str, ...]  # the calls that were evaluated and no longer run, by node name
    buffers: dict[str, str]  # node name -> the new buffer that holds its value
    dead: tuple[str, ...]  # the calls that were removed because nothing used them
    removed_attributes: tuple[str, ...]

    def __bool__(self) -> bool:
        return bool(self.folded)


def fold_constants(
    gm: GraphModule | ExportedProgram,
    *,
    constraint_fn: Callable[[Node], bool] | None = None,
    fold_constructors: bool = True,
    max_bytes: int | None = None,
    impure_fn: Callable[[Node], bool] | None = None,
    storable_fn: Callable[[Node, torch.Tensor], bool] | None = None,
    replacement_fn: Callable[[Node, torch.Tensor], Node | torch.Tensor | None] | None = None,
) -> FoldResult:
    """Evaluates what depends only on parameters, buffers and constants, and stores the results as buffers.

    Works in place and recompiles. Dead nodes and attributes that nothing reads are removed. If it raises, `gm` is
    as it was. The folded module raises `FoldError` where its constants would be wrong: in a backward pass to their
    weights, under an autocast that would change them, in another training mode, or if it writes to their weights.

    Args:
        gm: A graph module at any level, or an exported program.
        constraint_fn: Asked about each call that could be folded. One that it refuses stays in the graph.
        fold_constructors: Whether tensors made from no other tensor, as by `arange`, count as constants.
        max_bytes: No larger tensor is stored. Smaller results computed from it still are.
        impure_fn: Asked about each call. One that it calls impure is neither folded nor removed when dead.
        storable_fn: Asked about each constant tensor. One that it refuses isn't stored, as with `max_bytes`.
        replacement_fn: Given each node and tensor that is to be stored. It returns another tensor to store, a node
            that it has added to the graph in place of a buffer, or None to store the tensor as it is.
    """
    options = Options(constraint_fn, fold_constructors, max_bytes, impure_fn, storable_fn, replacement_fn)
    if isinstance(gm, ExportedProgram):
        analysis, rewrite = analyse_program(gm, options), partial(rewrite_program, gm)
    elif isinstance(gm, GraphModule):
        analysis, rewrite = Analysis(gm, is_impure=impure_fn), partial(_rewrite_module, gm)
    else:
        raise not_a_graph("fold_constants", gm)
    plan = make_plan(analysis, options, final=True)
    buffers, removed_attributes = rewrite(analysis, plan, options, updated_metadata(analysis, plan))
    evaluated = set(plan.evaluated)
    dead = tuple(node.name for node in plan.removed if node not in evaluated and node.op.startswith("call_"))
    result = FoldResult(tuple(node.name for node in plan.evaluated), buffers, dead, tuple(removed_attributes))
    log.debug("%s", result)
    return result


def not_a_graph(function: str, value: Any) -> TypeError:
    return TypeError(
        f"{function} takes a torch.fx.GraphModule or a torch.export.ExportedProgram, not {type(value).__name__}; "
        "capture the model first, for example with torch.export.export"
    )


def _rewrite_module(
    gm: GraphModule, analysis: Analysis, plan: FoldPlan, options: Options, metadata: dict[Node, Meta]
) -> tuple[dict[str, str], list[str]]:
    tensors, literals = plan.tensors_and_literals()
    once_read = attribute_targets(plan.removed)
    names = dict(zip(tensors, fresh_attribute_names(gm)))
    with editing(gm, checks_for(gm, analysis, plan, names)) as edits:
        edits.set_metadata(metadata)
        tensors = tensors_to_store(edits, plan, options)
        names = {node: names[node] for node in tensors}
        for node, name in names.items():
            edits.replace(node, "get_attr", name)
        edits.inline(literals)
        edits.erase(plan.removed)
    gm._buffers.update((name, tensors[node]) for node, name in names.items())
    if any(map(_is_expanded, tensors.values())):
        gm.register_load_state_dict_pre_hook(_load_expanded_buffers)
    removed = remove_unread(gm, attribute_targets(gm.graph.nodes), once_read, plan.written)
    return {node.name: name for node, name in names.items()}, removed


def _is_expanded(tensor: torch.Tensor) -> bool:
    return tensor.layout is torch.strided and 0 in tensor.stride()


def _load_expanded_buffers(gm: GraphModule, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """`load_state_dict` refuses to copy into an expanded tensor, so copy the elements that it really has."""
    for name, buffer in gm.named_buffers(recurse=False):
        loaded = state.get(prefix + name)
        if _is_expanded(buffer) and isinstance(loaded, torch.Tensor) and loaded.shape == buffer.shape:
            distinct = tuple(slice(None) if stride else slice(1) for stride in buffer.stride())
            buffer[distinct] = loaded.detach()[distinct]
            state[prefix + name] = buffer
