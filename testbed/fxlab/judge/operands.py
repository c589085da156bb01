"""The comparisons in a pass's source, and their operands, worked out again without running any of the pass's code."""

import ast
import dis
import linecache
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch
from torch import fx

End = tuple[int | None, int | None]  # the line and column at which an expression ends

_RELATIONS = {
    ast.Eq: "==", ast.NotEq: "==", ast.Is: "==", ast.IsNot: "==", ast.In: "in", ast.NotIn: "in",
    ast.Lt: "<", ast.GtE: "<", ast.Gt: ">", ast.LtE: ">",
}  # fmt: skip
_COMPARING, _CALLING = ("COMPARE_OP", "IS_OP", "CONTAINS_OP"), ("CALL", "CALL_KW")
_SEQUENCES = (tuple, list)
CONTAINERS: tuple[Any, ...] = (*_SEQUENCES, set, frozenset, dict, type({}.keys()), type({}.values()))
_ARITHMETIC = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod, ast.BitOr: operator.or_, ast.Pow: operator.pow, ast.Div: operator.truediv,
    ast.LShift: operator.lshift,
}  # fmt: skip
# Each is given only a container, and so can't use up an iterator.
_OF_CONTAINERS: dict[Any, Callable[[Any], Any]] = {
    len: len, list: list, tuple: tuple, set: list, frozenset: list, iter: list, next: lambda items: items[0],
}  # fmt: skip
_TENSOR_FIELDS = ("shape", "dtype", "ndim", "itemsize")
_TENSOR_METHODS = ("dim", "size", "stride", "numel", "nelement", "element_size")


class Unknown(Exception):
    """The value can't be had without running the pass's code."""


class Site(NamedTuple):
    """A comparison. Its relation is "==", "in", "<", ">", "isinstance", "starts" or "find_nodes"."""

    relation: str
    left: ast.expr
    right: ast.expr


def _sites_in(node: ast.AST) -> Iterator[tuple[tuple[str, ...], Site]]:
    """Each with the instructions that may make it."""
    match node:
        case ast.Compare(left, [sign, *_], [right, *_]):
            yield _COMPARING, Site(_RELATIONS[type(sign)], left, right)
        case ast.Call(ast.Name("isinstance"), [value, kinds]):
            yield _CALLING, Site("isinstance", value, kinds)
        case ast.Call(ast.Attribute(table, "get"), [ast.Name() | ast.Attribute() | ast.Call() as key, *_]):
            yield _CALLING, Site("in", key, table)
        case ast.Call(ast.Attribute(text, "startswith" | "endswith"), [part]):
            yield _CALLING, Site("starts", text, part)
        case ast.Call(ast.Attribute(graph, "find_nodes"), _, keywords):
            yield from ((_CALLING, Site("find_nodes", graph, item.value)) for item in keywords if item.arg == "target")
        case ast.Match(subject, cases):
            patterns = [each for case in cases for each in ast.walk(case.pattern) if isinstance(each, ast.MatchValue)]
            yield from ((_COMPARING, Site("==", subject, pattern.value)) for pattern in patterns)


@lru_cache(maxsize=256)
def _nodes_of(source: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(source)))
    except SyntaxError:
        return []


@lru_cache(maxsize=256)
def _tables_of(source: str) -> dict[str, ast.expr]:
    """The names that the file sets only once, each with the set, list or tuple that it is given there."""
    nodes = _nodes_of(source)
    stores = Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return {
        name.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Set | ast.List | ast.Tuple) and node.value.elts
        if isinstance(name := node.targets[0], ast.Name) and stores[name.id] == 1
    }


@lru_cache(maxsize=256)
def _sites_of_source(source: str) -> dict[tuple[str, End], Site]:
    return {
        (name, (last.end_lineno, last.end_col_offset)): site
        for node in _nodes_of(source)
        for names, site in _sites_in(node)
        for last in [site.right if isinstance(node, ast.Match) else node]
        for name in names
        if isinstance(last, ast.expr)
    }


@lru_cache(maxsize=1 << 12)
def words_in(expression: ast.expr) -> frozenset[str]:
    """Its names and attributes, also those in a `getattr`."""
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.Constant: "value"}
    words = (getattr(node, fields[type(node)]) for node in ast.walk(expression) if type(node) in fields)
    return frozenset(word for word in words if isinstance(word, str))


def is_fixed(expression: ast.expr, code: CodeType) -> bool:
    """Whether its value is written in the code or its module, and not handed in."""
    names = {node.id for node in ast.walk(expression) if isinstance(node, ast.Name)}
    return names.isdisjoint((*code.co_varnames, *code.co_freevars, *code.co_cellvars))


class CodeSites(NamedTuple):
    sites: dict[int, Site]  # by an instruction's offset
    open_sites: dict[int, Site]  # those of them with no fixed side
    ends: list[End]  # of the expression that each pair of bytes belongs to


@lru_cache(maxsize=1 << 12)
def layout_of(file: str, code: CodeType) -> CodeSites:
    """Code with no source has no sites."""
    source = "".join(linecache.getlines(file))
    sites, tables = _sites_of_source(source), _tables_of(source)
    ends = [(line, column) for _, line, _, column in code.co_positions()]
    keys = {step.offset: (step.opname, ends[step.offset // 2]) for step in dis.get_instructions(code)} if sites else {}
    own = {offset: sites[key] for offset, key in keys.items() if key in sites}
    sides = [(offset, side) for offset, site in own.items() for side in (site.left, site.right)]
    sides += [(offset, tables[side.id]) for offset, side in sides if isinstance(side, ast.Name) and side.id in tables]
    fixed = {offset for offset, side in sides if is_fixed(side, code)}
    return CodeSites(own, {offset: site for offset, site in own.items() if offset not in fixed}, ends)


def plain(value: Any) -> Any:
    """A literal, with each symbolic size as it is in the example. Comparing the size itself would add a guard."""
    if isinstance(value, torch.SymInt):
        value = value.node.hint
        if value is not None:
            return int(value)
    elif isinstance(value, _SEQUENCES) and len(value) <= 8:
        return tuple(map(plain, value))
    elif value is None or type(value) in (int, float, bool, str, torch.dtype, torch.memory_format):
        return value
    raise Unknown


class Operands:
    """Evaluates in one frame. What a helper or a property gives is taken from `returned`, where the tracer put it."""

    def __init__(self, frame: FrameType, returned: Mapping[End, Any]) -> None:
        self.frame, self.locals, self.returned = frame, frame.f_locals, returned
        self.node: fx.Node | None = None  # the latest that the expression led through

    def of(self, expression: ast.expr) -> tuple[Any, fx.Node | None]:
        """Its value, which may be `Unknown`, and the node that it came from."""
        self.node = None
        return self._value_if_known(expression), self.node

    def _value_if_known(self, expression: ast.expr) -> Any:
        try:
            return self._value(expression)
        except Exception:
            return Unknown

    def _value(self, expression: ast.expr) -> Any:
        value = self._evaluate(expression)
        if isinstance(value, fx.Node):
            self.node = value
        return value

    def _evaluate(self, expression: ast.expr) -> Any:
        match expression:
            case ast.Name(name) | ast.NamedExpr(ast.Name(name)):
                scopes = (self.locals, self.frame.f_globals, self.frame.f_builtins)
                return next(scope[name] for scope in scopes if name in scope)
            case ast.Attribute(owner, name):
                return self._attribute(self._value(owner), name, expression)
            case ast.Constant(value):
                return value
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return [value for item in items for value in self._items(item)]
            case ast.Subscript(owner, index) if isinstance(held := self._value(owner), (*_SEQUENCES, dict)):
                return held[self._value(index)]
            case ast.Slice(lower, upper, step):
                return slice(*(bound and plain(self._value(bound)) for bound in (lower, upper, step)))
            case ast.UnaryOp(ast.USub(), operand):
                return -plain(self._value(operand))
            case ast.BinOp(left, sign, right):
                return _ARITHMETIC[type(sign)](*(_operand(self._value(side)) for side in (left, right)))
            case ast.Call():
                return self._call(expression)
        raise Unknown

    def _items(self, item: ast.expr) -> list[Any]:
        return list(_container(self._value(item.value))) if isinstance(item, ast.Starred) else [self._value(item)]

    def _attribute(self, owner: Any, name: str, expression: ast.expr) -> Any:
        if isinstance(owner, torch.Tensor) and name not in _TENSOR_FIELDS:
            raise Unknown
        is_torchs = isinstance(owner, fx.Node | fx.Graph | torch.Tensor | torch._ops.OperatorBase)
        if not is_torchs and isinstance(getattr(type(owner), name, None), property):
            return self.returned[expression.end_lineno, expression.end_col_offset]
        return getattr(owner, name)

    def _call(self, call: ast.Call) -> Any:
        arguments = [self._value_if_known(argument) for argument in call.args]
        if (end := (call.end_lineno, call.end_col_offset)) in self.returned and not _is_builtin(call.func):
            return self.returned[end]
        if isinstance(call.func, ast.Attribute):
            return _method(self._value(call.func.value), call.func.attr, arguments)
        function, first = self._value(call.func), arguments[0]
        if first is Unknown:
            raise Unknown
        if function is getattr and len(arguments) > 1:
            return self._attribute(first, arguments[1], call) if hasattr(first, arguments[1]) else arguments[2]
        if function is str and not isinstance(first, torch.Tensor):
            return str(first)
        if function in (abs, int, float, math.prod):
            return function(plain(first))
        return type(first) if function is type else _OF_CONTAINERS[function](_container(first))


def _is_builtin(function: ast.expr) -> bool:
    """Python code that runs inside one of these isn't what it returns."""
    return isinstance(function, ast.Name) and function.id in ("len", "list", "tuple", "set", "next", "str", "getattr")


def _container(value: Any) -> Any:
    if not isinstance(value, CONTAINERS):
        raise Unknown
    return value


def _operand(value: Any) -> Any:
    if isinstance(value, _SEQUENCES):
        return list(value)
    return value if isinstance(value, set | frozenset) else plain(value)


def _method(owner: Any, name: str, arguments: list[Any]) -> Any:
    reads = (
        (isinstance(owner, torch.Tensor) and name in _TENSOR_METHODS)
        or (isinstance(owner, dict) and name in ("get", "keys", "values"))
        or (isinstance(owner, str) and name in ("lower", "split"))
        or (isinstance(owner, torch.nn.Module) and name == "get_submodule")
        or (isinstance(owner, torch._ops.OperatorBase) and name == "name")
    )
    if not reads or any(argument is Unknown for argument in arguments):
        raise Unknown
    return getattr(owner, name)(*arguments)
