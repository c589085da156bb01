"""A snapshot of a graph, for telling what a pass did to it."""

import operator
from collections import Counter
from itertools import count
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.export import ExportedProgram

from fxlab.judge.kernels import unwrapped
from fxlab.oracles.metadata import target_name

# A retrace adds, drops and repeats these as it sees fit.
_PLUMBING = (operator.getitem, torch.ops.aten._assert_tensor_metadata.default, torch.ops.aten.sym_size.int)


class _Row(NamedTuple):
    node: fx.Node
    name: str
    op: str
    target: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    operator: str
    needed: bool  # dead-code elimination keeps it even without users
    used: bool
    attribute: str  # what a `get_attr` or `call_module` finds


def operator_name(gm: fx.GraphModule, node: fx.Node) -> str:
    """Without its overload, and without the namespace that starts the name of one of ExecuTorch's."""
    overload = unwrapped(node.target)
    return overload._opname if isinstance(overload, torch._ops.OpOverload) else target_name(gm, node).partition(".")[0]


def _contents(value: Any) -> str:
    if isinstance(value, fx.GraphModule):
        return "a graph"  # it has rows of its own
    if isinstance(value, torch.nn.Module):
        return f"{value}{[_contents(x) for x in (*value.parameters(), *value.buffers())]}"
    if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.is_quantized or value.layout != torch.strided:
        return str(id(value))
    start = [] if value.is_meta else value.detach().flatten()[:64].tolist()
    return f"{value.dtype}{value.shape}{value.stride()}{start}"


def _row(gm: fx.GraphModule, node: fx.Node) -> _Row:
    try:
        held = _contents(operator.attrgetter(str(node.target))(gm)) if node.op in ("get_attr", "call_module") else ""
        needed = node.is_impure()
    except (AttributeError, AssertionError):  # lint reports the missing attribute
        held, needed = "", True
    return _Row(
        node,
        node.name,
        node.op,
        node.target,
        node.args,
        node.kwargs,
        operator_name(gm, node),
        needed,
        bool(node.users),
        held,
    )


def _by_schema(row: _Row) -> dict[str, Any]:
    """The arguments by name, with their defaults: a retrace is free to spell them another way."""
    arguments = getattr(getattr(row.target, "_schema", None), "arguments", None)
    if arguments is None:
        return {"": row.args, **row.kwargs}
    defaults = {argument.name: argument.default_value for argument in arguments}
    return defaults | dict(zip(defaults, row.args)) | dict(row.kwargs)


def _metadata(node: fx.Node) -> list[tuple[str, int]]:
    # Inductor's matcher writes this key whether or not it matches.
    return [(key, id(value)) for key, value in node.meta.items() if key != "mutation_region_id"]


class Fingerprint:
    def __init__(self, gm: fx.GraphModule, holder: Any = None) -> None:
        """`holder` may be the ExportedProgram that has the graph's weights."""
        graphs = [module for module in gm.modules() if isinstance(module, fx.GraphModule)]
        self.rows = [_row(module, node) for module in graphs for node in module.graph.nodes]
        self.meta = [_metadata(row.node) for row in self.rows]
        lifted = holder.state_dict | holder.constants if isinstance(holder, ExportedProgram) else {}
        self.lifted = sorted(map(_contents, lifted.values()))
        self.attributes = [name for name, _ in (*gm.named_parameters(), *gm.named_buffers(), *gm.named_modules())]

    def shares_nodes_with(self, other: "Fingerprint") -> bool:
        return not {row.node for row in self.rows}.isdisjoint(row.node for row in other.rows)

    def values(self, loosely: bool = False) -> list[int]:
        """A number for what each node computes. `loosely` leaves out the names and spellings that a retrace changes."""
        numbers: dict[fx.Node, int] = {}
        inputs = count()  # not rows: an unlifted module has `get_attr` nodes before its placeholders
        for row in self.rows:
            arguments: Any = _by_schema(row) if loosely else (row.args, row.kwargs)
            if loosely and row.op == "output":
                arguments = torch.utils._pytree.tree_leaves(row.args)
            named = not loosely or row.op in ("call_function", "call_method")
            place = next(inputs) if row.op == "placeholder" else None
            operands = fx.node.map_arg(arguments, numbers.get)
            numbers[row.node] = hash((row.op, named and str(row.target), place, row.attribute, repr(operands)))
        return list(numbers.values())

    def live_values(self, loosely: bool = False) -> list[int]:
        """Those that dead-code elimination keeps, in order."""
        used: set[fx.Node] = set()
        live = []
        for row, value in reversed(list(zip(self.rows, self.values(loosely)))):
            plumbing = row.op == "get_attr" or row.target in _PLUMBING or row.target == "_guards_fn"
            if row.node in used or (row.needed and not (loosely and plumbing)):
                fx.node.map_arg((row.args, row.kwargs), used.add)
                live += [] if loosely and plumbing else [value]
        return live[::-1]

    def calls(self) -> dict[tuple[str, str, str], bool]:
        """Whether each has a user."""
        return {(row.operator, row.name, str(row.target)): row.used for row in self.rows if row.op.startswith("call")}


def differ(before: Fingerprint, after: Fingerprint) -> bool:
    """Whether anything but names and metadata has changed."""
    return (before.lifted, before.attributes, before.values()) != (after.lifted, after.attributes, after.values())


def rewritten(before: Fingerprint, after: Fingerprint) -> tuple[str, ...]:
    """The operators of the nodes that are gone, or that have lost all their users."""
    now = after.calls()
    return tuple(sorted({call[0] for call, used in before.calls().items() if call not in now or used > now[call]}))


def _operators(graph: Fingerprint) -> Counter[str]:
    return Counter(operator for operator, _, _ in graph.calls())


def dropped(before: Fingerprint, after: Fingerprint) -> set[str]:
    """The operators that the pass took out, if it put none in."""
    old, new = _operators(before), _operators(after)
    return set(old - new) if new < old else set()


def noted_instead(before: Fingerprint, after: Fingerprint) -> set[str]:
    """The new keys of metadata, if the pass put no operator in."""
    old_keys, new_keys = ({str(key) for meta in side.meta for key, _ in meta} for side in (before, after))
    return new_keys - old_keys if _operators(after) <= _operators(before) else set()
