"""Writes a graph's code as FX does, but sooner. FX's way takes longer than folding the graph, and a fifth of a trace.

Only the common kinds of line are written here. FX still writes the signature, the return statement and the others.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.fx import CodeGen, Graph, Node
from torch.fx.graph import _format_target, _illegal_names, _is_from_torch, _Namespace, magic_methods
from torch.fx.immutable_collections import immutable_list
from torch.fx.node import _get_qualified_name

_LITERALS = frozenset(
    (int, float, bool, str, type(None), type(...), torch.dtype, torch.device, torch.layout, torch.memory_format)
)
_OPERATORS = {
    id(getattr(operator, name)): magic_methods[name]
    for name in ("getitem", "add", "sub", "mul", "truediv", "floordiv", "eq", "ne", "lt", "le", "gt", "ge")
}
_COUNTER = "# COUNTER: "  # FX reads the node's index from this line, and drops it


class _NotPlain(Exception):
    pass


class _ForwardWriter:
    def __init__(self, nodes: list[Node]) -> None:
        self._nodes = nodes
        self._names = {node: node.name for node in nodes}
        self._callees: dict[int, str] = {}
        self._lines: list[str] = []  # a node's, or only their end if FX writes it
        self.left_to_fx: dict[int, Node] = {}

    def has_free_names(self, taken: Any) -> bool:
        """Otherwise FX would rename some nodes."""
        names = set(self._names.values())
        return len(names) == len(self._nodes) and all(map(str.isidentifier, names)) and names.isdisjoint(taken)

    def write(self) -> None:
        """From the end, to find each value's last use."""
        names, used, lines = self._names, set(), self._lines
        for index, node in reversed(list(enumerate(self._nodes))):
            freed = ""
            for each in node._input_nodes:
                if each not in used:
                    used.add(each)
                    freed += f"{names[each]} = "
            if not node.users:
                freed += f"{names[node]} = "
            end = f";  {freed}None\n" if freed else "\n"
            try:
                lines.append(f"{_COUNTER}{index}\n{names[node]} = {self._expression(node)}{end}")
            except _NotPlain:
                lines.append(end)
                self.left_to_fx[index] = node
        lines.reverse()
        self.left_to_fx = dict(reversed(self.left_to_fx.items()))

    def merged(self, body: list[str]) -> list[str]:
        """`body` is FX's for the nodes left to it. It couldn't know which values a call is the last to use."""
        starts = [at for at, part in enumerate(body) if part.startswith(_COUNTER)]
        for (index, node), start, stop in zip(self.left_to_fx.items(), starts, [*starts[1:], len(body)], strict=True):
            parts = body[start + 1 : stop]
            if node.op not in ("placeholder", "output"):
                parts[-1] = self._lines[index]
            self._lines[index] = "".join([f"{_COUNTER}{index}\n", *parts])
        return self._lines

    def _expression(self, node: Node) -> str:
        op, args = node.op, node._args
        target: Any = node.target
        if node.type is not None:
            raise _NotPlain
        if op == "get_attr":
            return _format_target("self", target)
        if op == "call_function":
            if id(target) in _OPERATORS:
                return _OPERATORS[id(target)].format(*self._texts(args))
            if id(target) not in self._callees:
                is_torchs = _is_from_torch(target) and target is not torch.device
                self._callees[id(target)] = _get_qualified_name(target) if is_torchs else ""
            callee = "" if "is_wrapped" in node.meta else self._callees[id(target)]
        elif op == "call_method" and type(args[0]) is Node:
            callee, args = _format_target(self._names[args[0]], target), args[1:]
        else:
            callee = _format_target("self", target) if op == "call_module" else ""
        if not callee:
            raise _NotPlain
        arguments = self._texts(args)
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
        if type(value) is slice:
            return f"slice({', '.join(self._texts((value.start, value.stop, value.step)))})"
        raise _NotPlain


@contextmanager
def quick_codegen(graph: Graph) -> Iterator[None]:
    """In this block, FX generates the same code for the graph, sooner."""
    codegen: Any = graph._codegen

    def python_code(root_module: str, **options: Any) -> Any:
        writer = _ForwardWriter(list(graph.nodes))
        is_fxs_own = getattr(codegen._gen_python_code, "__func__", None) is CodeGen._gen_python_code
        is_usual = is_fxs_own and root_module == "self" and not (codegen._body_transformer or any(options.values()))
        if is_usual and graph.find_nodes(op="output") and writer.has_free_names(_illegal_names):
            writer.write()
            codegen._body_transformer = writer.merged
            try:
                code = codegen._gen_python_code(list(writer.left_to_fx.values()), root_module, _Namespace())
            finally:
                codegen._body_transformer = None
            if writer.has_free_names(code.globals):
                return code
        return Graph.python_code(graph, root_module, **options)

    if type(graph).python_code is Graph.python_code:
        vars(graph)["python_code"] = python_code
    try:
        yield
    finally:
        vars(graph).pop("python_code", None)
