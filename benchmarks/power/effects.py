"""Conservative answers about writes, aliases, randomness and strides in an ATen graph that need not be functional."""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from benchmarks.power.values import arg, attribute, known_equal, val

_SCALARS = (int, float, bool, torch.SymInt, torch.SymFloat, torch.SymBool)
# These update running statistics although their schemas don't say so. The value names the flag that turns it on.
_HIDDEN_WRITERS = {
    "batch_norm": "training",
    "native_batch_norm": "training",
    "cudnn_batch_norm": "training",
    "_batch_norm_impl_index": "training",
    "instance_norm": "use_input_stats",
}
# These may return their input, or a view of it, although their schemas don't say so.
_HIDDEN_VIEWS = {
    *("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout", "type_as", "einsum", "sum_to_size"),
    *("meshgrid", "broadcast_tensors", "atleast_1d", "atleast_2d", "atleast_3d"),
    *("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "unsafe_chunk"),
}
_READS_STORAGE = {"as_strided", "as_strided_", "as_strided_copy", "as_strided_scatter", "sym_storage_offset", "resize_"}
_READS_STRIDES = {
    *("view", "view_as", "_unsafe_view", "_reshape_alias", "view_as_complex", "sym_stride"),
    # Kernels whose callers have already made the input contiguous.
    *("native_group_norm", "_cdist_forward", "_pdist_forward", "_embedding_bag", "mkldnn_rnn_layer"),
    "_scaled_dot_product_flash_attention_for_cpu",
}
_VIEW_OR_COPY = {"reshape", "reshape_as", "flatten", "ravel", "contiguous", "to", "einsum"}


def _name(node: Node) -> str:
    return node.target.overloadpacket.__name__ if isinstance(node.target, OpOverload) else ""


def _tensors(node: Node) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(val(node)) if isinstance(leaf, torch.Tensor)]


def _reach(start: Node, neighbours: Callable[[Node], Iterable[Node]]) -> set[Node]:
    seen, pending = {start}, [start]
    while pending:
        found = set(neighbours(pending.pop())) - seen
        seen |= found
        pending += found
    return seen


def ancestors(node: Node) -> set[Node]:
    """The node and everything that it is computed from."""
    return _reach(node, lambda current: current.all_input_nodes)


def between(first: Node, last: Node) -> Iterator[Node]:
    return (node for node in first.graph.nodes if first < node < last)


def is_external(node: Node) -> bool:
    return node.op in ("placeholder", "get_attr")


def _is_opaque(node: Node) -> bool:
    """A call with no schema, such as `torch.cond`. It is assumed to do anything to its operands."""
    if node.op != "call_function":
        return node.op in ("call_method", "call_module") and node.target != "_guards_fn"
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return True
    return not (isinstance(node.target, OpOverload) or node.target is operator.getitem or type(val(node)) in _SCALARS)


def written_by(node: Node) -> list[Node]:
    if _is_opaque(node):
        return node.all_input_nodes
    if not isinstance(node.target, OpOverload):
        return []
    names = [p.name for p in node.target._schema.arguments if p.alias_info and p.alias_info.is_write]
    if _name(node) in _HIDDEN_WRITERS and arg(node, _HIDDEN_WRITERS[_name(node)]):
        names += ["running_mean", "running_var"]
    return [leaf for leaf in tree_leaves([arg(node, name) for name in names]) if isinstance(leaf, Node)]


def is_check(node: Node) -> bool:
    """An operator that returns nothing is there to raise."""
    return isinstance(node.target, OpOverload) and not node.target._schema.returns


def is_random(node: Node) -> bool:
    return _is_opaque(node) or torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def has_effect(node: Node) -> bool:
    """Whether the node matters even if its result is unused, its random draws aside."""
    return node.op != "call_function" or is_check(node) or bool(written_by(node))


def is_pure(node: Node) -> bool:
    return not has_effect(node) and not is_random(node)


def _may_view(node: Node, source: Node) -> bool:
    if _is_opaque(node) or node.target is operator.getitem or _name(node) in _HIDDEN_VIEWS:
        return True
    if not isinstance(node.target, OpOverload):
        return False
    annotated = [arg(node, p.name) for p in node.target._schema.arguments if p.alias_info]
    return any(leaf is source for leaf in tree_leaves(annotated)) or any(
        torch._C._is_alias_of(a, b) for a in _tensors(node) for b in _tensors(source)
    )


def _may_be_tied(a: Node, b: Node) -> bool:
    """Any two inputs may be one tensor; attributes can be looked at."""
    if a.op != "get_attr" or b.op != "get_attr":
        return a.op == b.op == "placeholder"
    values = [attribute(node.graph.owning_module, node) for node in (a, b)]
    return all(isinstance(value, torch.Tensor) for value in values) and torch._C._is_alias_of(*values)


def aliases(node: Node) -> set[Node]:
    """The nodes that may share storage with this one."""

    def neighbours(current: Node) -> Iterator[Node]:
        yield from (source for source in current.all_input_nodes if _may_view(current, source))
        yield from (user for user in current.users if _may_view(user, current))
        if is_external(current):
            yield from (other for other in current.graph.nodes if _may_be_tied(current, other))

    return _reach(node, neighbours)


def is_returned(node: Node) -> bool:
    """Whether the node, or a view of it, is an output."""
    views = _reach(node, lambda current: (user for user in current.users if _may_view(user, current)))
    return any(user.op == "output" for view in views for user in view.users)


def escapes(node: Node) -> bool:
    """Whether the caller can see this node's storage: it is an input's, an attribute's or an output's."""
    return any(is_external(alias) or any(user.op == "output" for user in alias.users) for alias in aliases(node))


def is_written(node: Node, *, after: Node | None = None) -> bool:
    group = aliases(node)
    return any(group.intersection(written_by(other)) for other in node.graph.nodes if after is None or other > after)


def is_private(node: Node) -> bool:
    """Whether only the node's values matter, and not which storage holds them."""
    return not is_returned(node) and not is_written(node)


def writes_between(first: Node, last: Node) -> bool:
    return any(written_by(node) for node in between(first, last))


def last_read_at(node: Node, group: Iterable[Node]) -> bool:
    """Whether no member of `group` is visible to the caller or used after `node`."""
    return all(not is_external(member) and all(user <= node for user in member.users) for member in group)


def _is_contiguous(tensor: torch.Tensor) -> bool:
    expected: Any = 1
    for size, stride in zip(reversed(tensor.shape), reversed(tensor.stride())):
        if not (statically_known_true(size == 1) or statically_known_true(stride == expected)):
            return False
        expected = expected * size
    return True


def surely_contiguous(node: Node) -> bool:
    """Fake strides are sometimes wrong downstream of a permuted tensor, so trust them only where there is none."""
    return all(_is_contiguous(tensor) for source in ancestors(node) for tensor in _tensors(source))


def layout_allows(old: Node, new: Node) -> bool:
    """Whether `new` can stand in for `old` with nothing downstream noticing other strides."""
    downstream = _reach(old, lambda current: current.users) - {old}
    if any(_name(node) in _READS_STORAGE or node.target is torch.ops.aten.view.dtype for node in downstream):
        return False
    if known_equal(val(old).stride(), val(new).stride()) and surely_contiguous(old) and surely_contiguous(new):
        return True
    # Random operators fill their result in memory order.
    return not any(
        _name(node) in _READS_STRIDES or is_random(node) or (_name(node) in _VIEW_OR_COPY and not is_private(node))
        for node in downstream
    )


def sharing_is_visible(old: Node, source: Node) -> bool:
    """Whether the caller would get two names for one storage, were `source` used in place of `old`."""
    return is_returned(old) and escapes(source)


def either_is_written(old: Node, source: Node) -> bool:
    return is_written(old, after=source) or is_written(source, after=source)


def can_forward(old: Node, source: Node) -> bool:
    """Whether `source`, which holds the same values, can be used in place of `old`."""
    return not sharing_is_visible(old, source) and not either_is_written(old, source) and layout_allows(old, source)
