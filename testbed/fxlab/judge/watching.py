"""Turns the comparisons that a pass makes into wants: which operator or value, at which node, after which matches."""

import ast
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice
from types import BuiltinFunctionType, FrameType, FunctionType, MethodDescriptorType
from typing import Any

import torch
from torch import fx, nn

from fxlab.judge.operands import CONTAINERS, End, Operands, Site, Unknown, is_fixed, plain, words_in
from fxlab.judge.wants import NODE_KIND, OPERATOR, VALUE, NodeView, Want, stem
from fxlab.plugins import dialect_of, operator_behind

_MOST_COMPARISONS, _MOST_WANTS, _MOST_NODES, _LONGEST_TRAIL = 2500, 300, 80, 12
_CALLERS, _CALLERS_SEARCHED = 3, 12
_NODE_KINDS = ("call_function", "call_method", "call_module", "placeholder", "get_attr", "output")
_NAMESPACES = {"_operator": "operator", "torch.nn.functional": "F", "torch._C._nn": "F"}
# These measure the graph or a list, and no argument of a program would change them.
_NO_VALUES = frozenset(("users", "nodes", "all_input_nodes", "__name__"))
_NAMING = frozenset(("target", "name", "__name__", "_opname"))


def operator_name(value: Any) -> str | None:
    """Such as "aten::add.Tensor", "torch.add", "F.relu", "operator.add" or "nn.Linear". None for anything else."""
    if isinstance(value, torch._ops.OpOverload):
        return f"{value._schema.name}.{value._overloadname}"
    if isinstance(value, torch._ops.OpOverloadPacket):
        return value._qualified_op_name
    if isinstance(value, torch._ops.HigherOrderOperator):
        return f"higher_order::{value.name()}"
    if isinstance(value, type):
        is_layer = issubclass(value, nn.Module) and value.__module__.startswith("torch.nn") and value is not nn.Module
        return f"nn.{value.__name__}" if is_layer else None
    if isinstance(value, BuiltinFunctionType | FunctionType | MethodDescriptorType):
        home = getattr(value, "__module__", None) or "torch"
        return f"{_NAMESPACES.get(home, 'torch')}.{value.__name__}" if home.startswith(("torch", "_operator")) else None
    return None if (behind := operator_behind(value)) is None else operator_name(behind)


def _name_of_node(node: fx.Node) -> str:
    if node.op == "call_module" and node.graph.owning_module is not None:
        with suppress(AttributeError):
            return f"nn.{type(node.graph.owning_module.get_submodule(str(node.target))).__name__}"
    return (operator_name(node.target) or str(node.target)) if node.op.startswith("call") else node.op


def _view(node: fx.Node, positions: dict[fx.Node, int]) -> NodeView:
    value, shape, dtype = node.meta.get("val", node.meta.get("example_value")), None, ""
    value = value[0] if isinstance(value, tuple | list) and value else value
    if isinstance(value, torch.Tensor):
        dtype = str(value.dtype).removeprefix("torch.")
        with suppress(Unknown):
            shape = plain(value.shape)
    return NodeView(node.op, _name_of_node(node), shape, dtype, tuple(positions[each] for each in node.all_input_nodes))


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


@lru_cache(maxsize=1 << 12)
def _number(calls: tuple[Any, ...]) -> int:
    return zlib.crc32(repr(calls).encode())


class Watcher:
    """For one run of a pass on one graph."""

    def __init__(self, graph: fx.Graph) -> None:
        nodes = list(graph.nodes) if len(graph.nodes) <= _MOST_NODES else []
        self.positions = {node: position for position, node in enumerate(nodes)}
        self.nodes = tuple(_view(node, self.positions) for node in nodes)
        self.wants: dict[Any, Want] = {}
        self.dialect_operators: set[str] = set()  # those that it compared with in a host's dialect
        self.returned: defaultdict[int, dict[End, Any]] = defaultdict(dict)  # by the id of the caller's code
        self.left = _MOST_COMPARISONS if nodes else 0
        self._trail: tuple[int, ...] = ()
        self._looked_up: list[int] = []  # the nodes that `find_nodes` last gave
        self._openings: defaultdict[int, set[Any]] = defaultdict(set)  # by place, what it wanted with no trail
        self._wanted_at: defaultdict[int, set[Any]] = defaultdict(set)
        self._dialects_noted: dict[int, Any] = {}
        self._tables: dict[int, tuple[Any, tuple[str, ...]]] = {}

    @cached_property
    def _neighbours(self) -> list[set[int]]:
        """A node's inputs and users, and the node itself."""
        near = [{position, *node.inputs} for position, node in enumerate(self.nodes)]
        for position, node in enumerate(self.nodes):
            for source in node.inputs:
                near[source].add(position)
        return near

    def see(self, frame: FrameType, site: Site) -> None:
        self.left -= 1
        if self.left >= 0 and len(self.wants) < _MOST_WANTS:
            # An error here would be raised inside the pass, and blamed on it.
            with suppress(Exception):
                self._see(frame, site)

    def _see(self, frame: FrameType, site: Site) -> None:
        operands = Operands(frame, self.returned[id(frame.f_code)])
        right, right_node = operands.of(site.right)
        if site.relation == "find_nodes":
            self._see_lookup(frame, site, right)
            return
        if site.relation == "isinstance" and not self._operators(right):
            return
        left, node = operands.of(site.left)
        if site.relation == "isinstance":
            self._see_layer(frame, site, left, node, right)
            return
        relation = site.relation
        if _is_reversed(site, left, right) or (right_node in self.positions and node not in self.positions):
            relation = {"<": ">", ">": "<", "in": "has"}.get(relation, relation)
            site, left, right, node = Site(relation, site.right, site.left), right, left, right_node
        if wanted := self._operators(right):
            if id(right) not in self._dialects_noted:
                self._note_dialect(right)
            names = self._operators(left)
            held = any(name == each or name.startswith(f"{each}.") for name in names for each in wanted)
            self._see_operator(frame, site, wanted, held, node or self._node_calling(left, frame))
        elif isinstance(left, str) or operator_name(left):
            self._see_text(frame, site, left, right, node)
        elif left is not Unknown and right is not Unknown and _NO_VALUES.isdisjoint(words_in(site.left)):
            self._see_value(frame, site, operands, (left, right), node)

    def _note_dialect(self, wanted: Any) -> None:
        self._dialects_noted[id(wanted)] = wanted
        for item in wanted if isinstance(wanted, CONTAINERS) else [wanted]:
            if dialect_of(item) and (name := operator_name(item)):
                self.dialect_operators.add(name)

    def _operators(self, value: Any) -> tuple[str, ...]:
        if not isinstance(value, CONTAINERS):
            return (name,) if value is not Unknown and (name := operator_name(value)) else ()
        known = self._tables.get(id(value))
        if known is None or len(value) < 16:  # a short one may be a list that the pass changes
            names = sorted({name for item in value if (name := operator_name(item))})
            known = self._tables[id(value)] = value, tuple(names)
        return known[1]

    def _node_calling(self, target: Any, frame: FrameType) -> fx.Node | None:
        """For a pass that is handed the operator alone, as `call_operator` is. Its interpreter holds the node."""
        for caller in islice(_callers(frame), _CALLERS_SEARCHED):
            for value in caller.f_locals.values():
                if type(value) is fx.Node and value.target is target:
                    return value
        return None

    def _position(self, node: fx.Node | None) -> int | None:
        if node is None or node in self.positions:
            return self.positions.get(node)  # type: ignore[arg-type]
        # A retrace has made it, in the image of an input of the node that is being visited.
        name = _name_of_node(node)
        near = [source for position in self._trail[::-1] for source in self.nodes[position].inputs]
        return next((position for position in near if self.nodes[position].operator == name), None)

    def _record(
        self, frame: FrameType, site: Site, subject: str, wanted: Any, found: Any, held: bool, node: int | None
    ) -> None:
        place = self._place(frame)
        key = place, len(self._trail), held, subject != VALUE and wanted, subject == OPERATOR and held and found
        if key not in self.wants:
            lines = tuple(
                (caller.f_code.co_filename, caller.f_lineno) for caller in islice(_callers(frame), _CALLERS + 1)
            )
            fixed = is_fixed(site.right, frame.f_code)
            self.wants[key] = Want(place, subject, wanted, found, held, node, self._trail, lines, fixed)

    def _place(self, frame: FrameType) -> int:
        callers = islice(_callers(frame), _CALLERS + 1)
        return _number(tuple([(caller.f_code.co_qualname, caller.f_lasti) for caller in callers]))

    def _move_to(self, position: int | None, opens: bool = False, turns: bool = False) -> None:
        """The trail ends where the pass turns to a node that doesn't touch it, or starts its pattern afresh.

        With `turns`, a node that `find_nodes` gave is taken to be the next in the pass's loop.
        """
        if position is None:
            return
        near = self._neighbours[position]
        if opens or near.isdisjoint(self._trail):
            anchors = [each for each in self._looked_up if each in near]
            self._trail = (position,) if position in anchors else tuple(anchors[:1])
        elif position in self._looked_up and self._trail[0] in self._looked_up and len(self._trail) == 1 and turns:
            self._trail = (position,)

    def _see_operator(self, frame: FrameType, site: Site, wanted: Any, held: bool, node: fx.Node | None) -> None:
        position, place = self._position(node), self._place(frame)
        self._wanted_at[place].add(wanted)
        # A loop over a pattern's operators comes back to one place, and may want the first of them again.
        self._move_to(position, opens=wanted in self._openings[place] and len(self._wanted_at[place]) == 1)
        if not self._trail:
            self._openings[place].add(wanted)
        self._record(frame, site, OPERATOR, wanted, _name_of_node(node) if node else "", held, position)
        if held and position is not None and position not in self._trail and len(self._trail) < _LONGEST_TRAIL:
            self._trail += (position,)

    def _see_lookup(self, frame: FrameType, site: Site, target: Any) -> None:
        if name := target if isinstance(target, str) else operator_name(target):
            self._note_dialect(target)
            found = [position for position, node in enumerate(self.nodes) if node.operator == name]
            self._trail = ()
            self._record(frame, site, OPERATOR, (name,), name * bool(found), bool(found), [*found, None][0])
            self._looked_up, self._trail = found or self._looked_up, tuple(found[:1])

    def _see_layer(self, frame: FrameType, site: Site, layer: Any, node: fx.Node | None, kinds: Any) -> None:
        if isinstance(layer, nn.Module):
            calls = (each for each in self.positions if _name_of_node(each) == f"nn.{type(layer).__name__}")
            held = isinstance(layer, tuple(kinds) if isinstance(kinds, list) else kinds)
            self._see_operator(frame, site, self._operators(kinds), held, node or next(calls, None))

    def _see_text(self, frame: FrameType, site: Site, found: Any, others: Any, node: fx.Node | None) -> None:
        """A node's kind, an operator's name or an argument such as a mode."""
        items = list(others) if isinstance(others, CONTAINERS) else [others]
        wanted = tuple(sorted({item for item in items[:200] if isinstance(item, str)}))
        if not wanted:
            return
        partly = site.relation in ("has", "starts") and isinstance(found, str)
        held = any(text in found for text in wanted) if partly else found in wanted
        if found in _NODE_KINDS and wanted[0] in _NODE_KINDS:
            self._see_kind(frame, site, wanted, found, self._position(node))
        elif not isinstance(found, str) or _is_a_name(site.left, node) or self._is_operator_name(found):
            self._see_operator(frame, site, wanted, held, node or self._node_named(found, frame))
        else:
            self._record(frame, site, VALUE, wanted, found, held, self._position(node))

    def _see_kind(self, frame: FrameType, site: Site, wanted: Any, found: str, position: int | None) -> None:
        """Only next to a match: the loop over all nodes asks this too."""
        openings = self._openings[self._place(frame)]
        self._move_to(position, opens=wanted in openings)
        if not self._trail:
            openings.add(wanted)
        elif position is not None and position not in self._trail:
            self._record(frame, site, NODE_KIND, wanted, found, found in wanted, position)

    def _is_operator_name(self, text: str) -> bool:
        return bool(re.match(r"(<\w+: )?aten[.:]", text)) or any(text == stem(node.operator) for node in self.nodes)

    def _node_named(self, found: Any, frame: FrameType) -> fx.Node | None:
        if not isinstance(found, str):
            return self._node_calling(found, frame)
        nodes = [value for value in frame.f_locals.values() if type(value) is fx.Node and value in self.positions]
        return next((node for node in nodes[::-1] if stem(_name_of_node(node)) in found), None)

    def _see_value(self, frame: FrameType, site: Site, operands: Operands, sides: Any, node: fx.Node | None) -> None:
        found, other = plain(sides[0]), sides[1]
        if site.relation == "in":
            wanted = tuple(map(plain, sorted(other, key=repr) if isinstance(other, CONTAINERS) else other[:0]))
            held = found in wanted
        elif site.relation in ("<", ">"):
            bound = plain(other)
            held = found < bound if site.relation == "<" else found > bound
            beyond = (1 if type(bound) is int else 0.5) * (1 if site.relation == ">" else -1)
            wanted = (bound,) if held else (bound + beyond,)
        else:
            wanted, held = (plain(other),), found == plain(other)
        if isinstance(site.left, ast.BinOp) and isinstance(site.left.op, ast.Mod) and site.relation == "==":
            found, modulus = (plain(operands.of(side)[0]) for side in (site.left.left, site.left.right))
            wanted = (modulus + wanted[0], 2 * modulus + wanted[0])
        if found is not None and wanted not in ((), (None,)):
            self._move_to(self._position(node), turns=True)
            self._record(frame, site, VALUE, wanted, found, held, self._position(node))


def _is_a_name(expression: ast.expr, node: fx.Node | None) -> bool:
    words = words_in(expression)
    return "target" in words or (node is not None and not _NAMING.isdisjoint(words))


def _is_reversed(site: Site, left: Any, right: Any) -> bool:
    """Whether what is wanted stands on the left, as in `aten.add.Tensor == target` or `"conv" in name`."""
    if isinstance(site.left, ast.Constant | ast.List | ast.Tuple):
        return not isinstance(site.right, ast.Constant | ast.List | ast.Tuple)
    is_spelled_out = isinstance(site.left, ast.Attribute) and site.left.attr != "target"
    return (
        is_spelled_out
        and bool(operator_name(left))
        and not isinstance(site.right, ast.Attribute)
        and (site.relation == "==" or right is Unknown)
    )
