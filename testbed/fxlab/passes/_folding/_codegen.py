"""Writes the body of an ATen graph as FX does, but sooner. FX's way would take longer than the folding itself.

FX still writes the signature and the return statement, and all of any graph that has something else in it.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch._ops import HigherOrderOperator, OpOverload
from torch.fx import CodeGen, Graph, Node
from torch.fx.graph import _format_target, _illegal_names
from torch.fx.immutable_collections import immutable_list
from torch.fx.node import _get_qualified_name

_LITERALS = frozenset((int, float, bool, str, type(None), torch.dtype, torch.device, torch.layout, torch.memory_format))
_OPERATORS = {
    operator.getitem: "{}[{}]",
    operator.add: "{} + {}",
    operator.sub: "{} - {}",
    operator.mul: "{} * {}",
    operator.floordiv: "{} // {}",
}
_COUNTER = "# COUNTER: "  # FX reads the node's index from this line, and drops it


class _NotPlain(Exception):
    pass


class _ForwardWriter:
    def __init__(self, nodes: list[Node]) -> None:
        self._names = {node: node.name for node in nodes}
        distinct = set(self._names.values())
        if len(distinct) < len(nodes) or not all(map(str.isidentifier, distinct)) or distinct & _illegal_names.keys():
            raise _NotPlain  # FX would rename them
        self._callees: dict[int, str] = {}

    def body(self, nodes: list[Node]) -> list[str]:
        """The lines between the signature and the output. Written from the end, to find each value's last use."""
        names, used, lines = self._names, set(nodes[-1].all_input_nodes), []
        for index in range(len(nodes) - 2, -1, -1):
            node = nodes[index]
            if node.op == "placeholder":
                if node.target != node.name:  # it has a line of its own
                    raise _NotPlain
                continue
            freed = ""
            for each in node._input_nodes:
                if each not in used:
                    used.add(each)
                    freed += f"{names[each]} = "
            if not node.users:
                freed += f"{names[node]} = "
            end = f";  {freed}None" if freed else ""
            lines.append(f"{_COUNTER}{index}\n{names[node]} = {self._expression(node)}{end}\n")
        return lines[::-1]

    def _expression(self, node: Node) -> str:
        op, target = node.op, node.target
        if node.type is not None:
            raise _NotPlain
        if op == "get_attr":
            return _format_target("self", target)  # type: ignore[arg-type]
        arguments = self._texts(node._args)
        if op == "call_module":
            callee = _format_target("self", target)  # type: ignore[arg-type]
        elif id(target) in self._callees:
            callee = self._callees[id(target)]
        elif isinstance(target, OpOverload | HigherOrderOperator):
            callee = self._callees[id(target)] = _get_qualified_name(target)
        elif type(target) is type(operator.add) and target in _OPERATORS:
            return _OPERATORS[target].format(*arguments)
        else:
            raise _NotPlain
        if kwargs := node._kwargs:
            arguments += map("{} = {}".format, kwargs, self._texts(kwargs.values()))
        return f"{callee}({', '.join(arguments)})"

    def _texts(self, values: Any) -> list[str]:
        names = self._names
        return [
            names[value] if type(value) is Node else repr(value) if type(value) in _LITERALS else self._sequence(value)
            for value in values
        ]

    def _sequence(self, value: Any) -> str:
        if type(value) is immutable_list:
            if _LITERALS.issuperset(map(type, value)):
                return repr(value)
            return f"[{', '.join(self._texts(value))}]"
        if type(value) is tuple:
            return f"({', '.join(self._texts(value))}{',' if len(value) == 1 else ''})"
        raise _NotPlain


@contextmanager
def quick_codegen(graph: Graph) -> Iterator[None]:
    """In this block, FX generates the same code for the graph, sooner."""
    codegen: Any = graph._codegen
    generate = codegen._gen_python_code
    is_fxs_own = getattr(generate, "__func__", None) is CodeGen._gen_python_code
    if not is_fxs_own or codegen._body_transformer or type(graph).python_code is not Graph.python_code:
        yield
        return

    def python_code(root_module: str, **options: Any) -> Any:
        nodes = list(graph.nodes)
        try:
            if any(options.values()) or root_module != "self" or not nodes or nodes[-1].op != "output":
                raise _NotPlain
            lines = [*_ForwardWriter(nodes).body(nodes), f"{_COUNTER}{len(nodes) - 1}\n"]
        except _NotPlain:
            return Graph.python_code(graph, root_module, **options)
        inputs = [node for node in nodes if node.op == "placeholder"]

        def splice(body: list[str]) -> list[str]:
            output = body.index(f"{_COUNTER}{len(inputs)}\n")
            return [*body[:output], *lines, *body[output + 1 :]]

        # FX is shown only the nodes that it has to write or name.
        named = list(dict.fromkeys([*inputs, *nodes[-1].all_input_nodes, nodes[-1]]))
        ends: Any = SimpleNamespace(nodes=named, _python_code=partial(generate, [*inputs, nodes[-1]]))
        codegen._body_transformer = splice
        return Graph.python_code(ends, root_module, **options)

    vars(graph)["python_code"] = python_code
    try:
        yield
    finally:
        del vars(graph)["python_code"]
        codegen._body_transformer = None
