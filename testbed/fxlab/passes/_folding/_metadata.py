"""Bringing node metadata up to date with a plan.

A stored constant needs no gradient, and a size that depended on the weights' values is now a number. Both carry on to
the nodes that are computed from it.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.fx import Node
from torch.fx.passes.shape_prop import TensorMetadata

from fxlab.passes._folding._analysis import Analysis
from fxlab.passes._folding._effects import NO_EFFECTS, Purity
from fxlab.passes._folding._operators import asks_for_gradients
from fxlab.passes._folding._plan import FoldPlan
from fxlab.passes._folding._symbols import settled
from fxlab.passes._shapes.metadata import describe
from fxlab.passes._shapes.trees import SYM_TYPES, instances, map_instances

Meta = dict[str, Any]

_EXAMPLES = ("val", "example_value")
_DESCRIPTIONS = ("tensor_meta", *_EXAMPLES)
_ABOUT_THE_CALL = ("unbacked_bindings", "eager_input_vals")
_LEAVES = (TensorMetadata, Tensor, *SYM_TYPES)


def updated_metadata(analysis: Analysis, plan: FoldPlan) -> dict[Node, Meta]:
    """New dicts for the nodes whose metadata the plan outdates. The graph must be as it was when the plan was made."""
    updated = {node: _of_constant(node.meta, value) for node, value in plan.values.items()}
    removed = set(plan.removed)
    remaining = [node for node in analysis.nodes if node not in removed and node not in plan.values]
    for node in _without_gradients(analysis, plan, remaining):
        updated[node] = _mapped(node.meta, _detached)
    if plan.symbols:
        for node in remaining:
            updated[node] = _mapped(updated.get(node, node.meta), lambda leaf: settled(leaf, plan.symbols))
    output = analysis.nodes[-1]
    if output.op == "output" and (keys := [key for key in _DESCRIPTIONS if key in output.meta]):
        updated[output] = output.meta | {key: _gathered(output.args[0], output.meta[key], key, updated) for key in keys}
    return updated


def _mapped(meta: Meta, function: Callable[[Any], Any]) -> Meta:
    return meta | {key: map_instances(_LEAVES, function, meta[key]) for key in _DESCRIPTIONS if key in meta}


def _gathered(argument: Any, old: Any, key: str, updated: Mapping[Node, Meta]) -> Any:
    """The output node's entry, which is nested as its argument is."""
    if isinstance(argument, Node):
        return updated[argument].get(key, old) if argument in updated else old
    if isinstance(argument, dict) and isinstance(old, dict):
        return type(old)({name: _gathered(argument.get(name), item, key, updated) for name, item in old.items()})
    if isinstance(argument, list | tuple) and isinstance(old, list | tuple) and len(argument) == len(old):
        items = [_gathered(*pair, key, updated) for pair in zip(argument, old)]
        return type(old)(*items) if hasattr(old, "_fields") else type(old)(items)
    return old


def _of_constant(old: Meta, value: Any) -> Meta:
    meta = {key: entry for key, entry in old.items() if key not in _ABOUT_THE_CALL}
    if "type" in meta:
        meta["type"] = type(value)
    if "tensor_meta" in meta and isinstance(value, Tensor):
        meta["tensor_meta"] = describe(value)
    for key in _EXAMPLES:
        example = meta.get(key)
        if isinstance(example, FakeTensor) and not _stands_for(example, value):
            meta[key] = example.fake_mode.from_tensor(value, static_shapes=True)
        elif isinstance(example, SYM_TYPES):
            meta[key] = value
    return meta


def _stands_for(example: Tensor, value: Tensor) -> bool:
    if example._has_symbolic_sizes_strides or example.requires_grad or value.layout is not torch.strided:
        return False
    return (example.shape, example.stride(), example.dtype) == (value.shape, value.stride(), value.dtype)


def _needed_gradients(node: Node) -> bool | None:
    """None if the metadata doesn't say. Most captures detach `val`, so only a yes there counts."""
    meta = node.meta
    described = meta.get("tensor_meta", meta.get("example_value"))
    if type(described) is TensorMetadata:
        return described.requires_grad
    if any(each.requires_grad for each in instances((TensorMetadata, Tensor), (described, meta.get("val")))):
        return True
    return False if described is not None or not issubclass(meta.get("type", Tensor), Tensor) else None


def _without_gradients(analysis: Analysis, plan: FoldPlan, remaining: list[Node]) -> Iterator[Node]:
    """The calls that needed gradients only for the sake of what is now stored."""
    if not any(map(_needed_gradients, plan.values)):
        return
    needing: set[Node] = set()

    def with_bases(nodes: Any) -> list[Node]:
        found = list(nodes)
        for each in found:
            found += (base for base in analysis.effects.get(each, NO_EFFECTS).aliases if base not in found)
        return found

    was_written = False
    for node in remaining:
        needed, effects = _needed_gradients(node), analysis.effects.get(node, NO_EFFECTS)
        if not node.op.startswith("call_"):
            if getattr(analysis.attributes.get(node), "requires_grad", needed is not False):
                needing.add(node)
            continue
        sources = with_bases(node.all_input_nodes) if was_written else node.all_input_nodes
        is_source = (
            (effects.kind is Purity.EFFECT and effects.aliases and effects.writes == tuple(node.all_input_nodes))
            or any(tensor.requires_grad for tensor in effects.reads_state)
            or asks_for_gradients(node)
        )
        if is_source or not needing.isdisjoint(sources):
            if needed is not False:
                needing.add(node)
            if effects.writes:  # the write gives a history to all that shares the memory
                needing.update(with_bases(effects.writes))
                was_written = True
        elif needed:
            yield node


def _detached(leaf: Any) -> Any:
    if isinstance(leaf, TensorMetadata):
        return leaf._replace(requires_grad=False)
    return leaf.detach() if isinstance(leaf, Tensor) and leaf.requires_grad else leaf
