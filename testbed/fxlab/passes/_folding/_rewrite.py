"""Edits to a graph that can be taken back, each at a cost that doesn't depend on the width of a node's users."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from fxlab._checked import CallCheck, make_checked
from fxlab._codegen import quick_codegen
from fxlab.passes._folding import _compat


class Edits:
    def __init__(self) -> None:
        self._before: list[tuple[Node, Node, str, Any, Any, Any]] = []
        self._metadata: dict[Node, dict[str, Any]] = {}
        self.added: list[Node] = []

    def _record(self, node: Node) -> None:
        self._before.append((node, node.next, node.op, node.target, node.args, node.kwargs))

    def replace(self, node: Node, op: str, target: str) -> None:
        """Turns a call into a read of a stored value, under the same name."""
        self._record(node)
        _compat.redefine(node, op, target, (), {})

    def set_metadata(self, metadata: Mapping[Node, dict[str, Any]]) -> None:
        for node, meta in metadata.items():
            self._metadata.setdefault(node, node.meta)
            _compat.set_metadata(node, meta)

    def build_before(self, node: Node, build: Callable[[], Any]) -> Any:
        """Calls a function that may add nodes to the graph."""
        last = node.prev
        try:
            with node.graph.inserting_before(node):
                return build()
        finally:
            while (last := last.next) is not node:
                self.added.append(last)

    def move_before(self, node: Node, successor: Node) -> None:
        self._record(node)
        successor.prepend(node)

    def inline(self, literals: Mapping[Node, Any]) -> None:
        """Writes values into the arguments of their nodes' users, and erases the nodes."""
        for user in {user: None for node in literals for user in node.users}:
            self._record(user)
            _compat.set_arguments(user, *map_arg((user.args, user.kwargs), lambda n: literals.get(n, n)))
        self.erase(list(literals))

    def erase(self, nodes: list[Node]) -> None:
        for node in reversed(nodes):
            self._record(node)
            _compat.erase(node)

    def undo(self) -> None:
        for node, successor, op, target, args, kwargs in reversed(self._before):
            if node._erased:
                _compat.unerase(node, successor)
            elif node.next is not successor:
                successor.prepend(node)
            _compat.redefine(node, op, target, args, kwargs)
        for node, meta in self._metadata.items():
            node.meta = meta
        for node in reversed(self.added):
            _compat.erase(node)


@contextmanager
def editing(gm: GraphModule, checks: tuple[CallCheck, ...] = ()) -> Iterator[Edits]:
    """Recompiles after the block, with these checks. If either raises, the module goes back to what it was."""
    edits, earlier = Edits(), getattr(gm, "_checks", ())
    try:
        yield edits
        if checks:
            make_checked(gm)._checks = checks
        with quick_codegen(gm.graph):
            gm.recompile()
    except BaseException:
        edits.undo()
        if checks:
            vars(gm)["_checks"] = earlier
        with suppress(Exception):  # if it can't compile, the old code is still in place
            gm.recompile()
        raise
