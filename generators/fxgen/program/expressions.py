"""What a step computes, as a tree, and that tree as Python source.

An argument is a `Ref`, a `Variable`, a `Name`, a `Lambda`, another `Operation`, a literal such as a number or a dtype,
or a tuple, list, dict or slice of arguments.
"""

import ast
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple


class Spelling(Enum):
    """How an operation is written, which also says what its target names."""

    FUNCTION = "torch.add(x, y)"  # the function's dotted name
    METHOD = "x.add(y)"  # a method of the first argument
    LAYER = "self.layer(x)"  # nothing: the first argument is the layer
    ATTRIBUTE = "x.shape"  # an attribute of the only argument
    OPERATOR = "x + y"  # a key of OPERATORS
    SUBSCRIPT = "x[i]"  # "getitem"
    ASSIGNMENT = "x[i] = y"  # "setitem" for `=`, or the key of OPERATORS for `+=` and the like


class Operator(NamedTuple):
    sign: str
    precedence: int
    syntax: type[ast.AST]


_COMPARISON, _PREFIX, _POWER, _ATOM = 0, 7, 8, 9
# Python's own operators, by their names in the `operator` module.
OPERATORS = {
    "eq": Operator("==", _COMPARISON, ast.Eq),
    "ne": Operator("!=", _COMPARISON, ast.NotEq),
    "lt": Operator("<", _COMPARISON, ast.Lt),
    "le": Operator("<=", _COMPARISON, ast.LtE),
    "gt": Operator(">", _COMPARISON, ast.Gt),
    "ge": Operator(">=", _COMPARISON, ast.GtE),
    "or_": Operator("|", 1, ast.BitOr),
    "xor": Operator("^", 2, ast.BitXor),
    "and_": Operator("&", 3, ast.BitAnd),
    "lshift": Operator("<<", 4, ast.LShift),
    "rshift": Operator(">>", 4, ast.RShift),
    "add": Operator("+", 5, ast.Add),
    "sub": Operator("-", 5, ast.Sub),
    "mul": Operator("*", 6, ast.Mult),
    "truediv": Operator("/", 6, ast.Div),
    "floordiv": Operator("//", 6, ast.FloorDiv),
    "mod": Operator("%", 6, ast.Mod),
    "matmul": Operator("@", 6, ast.MatMult),
    "neg": Operator("-", _PREFIX, ast.USub),
    "invert": Operator("~", _PREFIX, ast.Invert),
    "pow": Operator("**", _POWER, ast.Pow),
}


class Marker(Enum):
    OMIT = "leave this keyword argument out"
    SIMPLEST = "as a hinted choice: take the first option"
    DEVICE = "the device that the program is rendered for"

    def __repr__(self) -> str:
        return self.name


OMIT: Any = Marker.OMIT
DEVICE: Any = Marker.DEVICE
LARGE = 1e4  # stands in for infinity in a finite program; float16 holds it


@dataclass(frozen=True, slots=True)
class Ref:
    """A value of the program: a leaf, or a step's result."""

    id: int


@dataclass(frozen=True, slots=True)
class LocalName:
    """A parameter of a `Lambda`, or a gap in a template."""

    name: str


@dataclass(frozen=True, slots=True)
class Name:
    """A constant that is known only by its source, such as a member of a user's enum."""

    text: str


@dataclass(frozen=True, slots=True)
class Lambda:
    """A branch, a loop's body or a check's message. All of `body` but the last are checks, which give None."""

    parameters: tuple[str, ...]
    body: tuple[Any, ...]


@dataclass(eq=False, slots=True)
class Operation:
    """One call. Two are equal when their source is: `2`, `2.0` and `True` are not the same argument."""

    spelling: Spelling
    target: str
    args: tuple[Any, ...] = ()
    kwargs: tuple[tuple[str, Any], ...] = ()
    _code: str = ""
    _reads: tuple[int, ...] | None = None

    @property
    def reads(self) -> tuple[int, ...]:
        """The values that it refers to, each once, in the source's order."""
        if self._reads is None:
            found = _references(self.args, {})
            self._reads = tuple(_references(self.kwargs, found) if self.kwargs else found)
        return self._reads

    @property
    def code(self) -> str:
        """The source, with `$7` for value 7 and `$device` for the device argument."""
        if not self._code:
            self._code = source(self)
        return self._code

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Operation) and self.code == other.code

    def __hash__(self) -> int:
        return hash(self.code)

    def __repr__(self) -> str:
        return f"Operation({self.code!r})"


_CHILDREN: dict[type, Callable[[Any], Any]] = {
    Operation: lambda node: (*node.args, *[value for _, value in node.kwargs]),
    Lambda: lambda node: node.body,
    tuple: lambda node: node,
    list: lambda node: node,
    dict: lambda node: node.values(),
    slice: lambda node: (node.start, node.stop, node.step),
}


def walk(node: Any, skip: Callable[[Any], bool] | None = None) -> Iterator[Any]:
    """The node and all within it, in the order of the source, except for what `skip` accepts."""
    if skip is None or not skip(node):
        yield node
        if children := _CHILDREN.get(type(node)):
            for child in children(node):
                yield from walk(child, skip)


def is_literal(node: Any) -> bool:
    return type(node) not in _CHILDREN and not isinstance(node, Ref | LocalName | Name | Marker)


def is_non_finite(node: Any) -> bool:
    return type(node) is float and not math.isfinite(node)


def _references(nodes: Any, found: dict[int, None]) -> dict[int, None]:
    """Adds the ids that the nodes refer to. The generator calls this for every step, and `walk` is slower."""
    for node in nodes:
        if (kind := type(node)) is Ref:
            found[node.id] = None
        elif kind in _CHILDREN:
            _references(node if kind is tuple else _CHILDREN[kind](node), found)
    return found


def mapped(node: Any, change: Callable[[Any], Any], whole: Callable[[Operation], bool] | None = None) -> Any:
    """A copy with `change` applied to every argument that holds no others, and to each operation that is `whole`."""
    match node:
        case Operation(spelling, target, args, kwargs) if whole is None or not whole(node):
            named = tuple((key, mapped(value, change, whole)) for key, value in kwargs)
            return Operation(spelling, target, mapped(args, change, whole), named)
        case Lambda(parameters, body):
            return Lambda(parameters, mapped(body, change, whole))
        case tuple():
            return tuple(mapped(item, change, whole) for item in node)
        case list():
            return [mapped(item, change, whole) for item in node]
        case dict():
            return {key: mapped(item, change, whole) for key, item in node.items()}
        case slice():
            return slice(*mapped((node.start, node.stop, node.step), change, whole))
    return change(node)


def filled(node: Any, values: Mapping[str, Any]) -> Any:
    """A template with these arguments in the place of its variables."""
    return mapped(node, lambda item: values.get(item.name, item) if type(item) is LocalName else item)


def tuple_source(items: list[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _precedence(node: Any) -> int:
    is_operator = type(node) is Operation and node.spelling is Spelling.OPERATOR
    return OPERATORS[node.target].precedence if is_operator else _ATOM


@dataclass
class SourceWriter:
    name_of: Callable[[int], str]
    device: str

    def argument(self, node: Any) -> str:
        kind = type(node)
        if kind is Ref:
            return self.name_of(node.id)
        if kind is int:
            return repr(node)
        if kind is Operation:
            return self.operation(node)
        if kind is float and not math.isfinite(node):
            return f'float("{node}")'
        if kind is tuple:
            return tuple_source([self.argument(item) for item in node])
        if kind is list:
            return f"[{', '.join(map(self.argument, node))}]"
        if kind is dict:
            return "{" + ", ".join(f"{key!r}: {self.argument(item)}" for key, item in node.items()) + "}"
        if kind is slice:
            return f"slice({', '.join(map(self.argument, (node.start, node.stop, node.step)))})"
        if kind is Lambda:
            head = f"lambda {', '.join(node.parameters)}".rstrip()
            return f"{head}: {' or '.join(map(self.argument, node.body))}"
        return node.name if kind is LocalName else node.text if kind is Name else repr(node)

    def operand(self, node: Any, least_precedence: int) -> str:
        text = self.argument(node)
        return text if _precedence(node) >= least_precedence else f"({text})"

    def arguments(self, args: tuple[Any, ...], kwargs: tuple[tuple[str, Any], ...]) -> str:
        parts, device = [self.argument(node) for node in args], ""
        for key, node in kwargs:
            if node is DEVICE:
                device = self.device
            else:
                parts.append(f"{key}={self.argument(node)}")
        return f"({', '.join(parts)}{device})"

    def subscript(self, node: Any) -> str:
        if type(node) is tuple and len(node) > 1:
            return ", ".join(self.subscript(item) if type(item) is slice else self.argument(item) for item in node)
        if type(node) is not slice:
            return self.argument(node)
        bounds = ["" if bound is None else self.argument(bound) for bound in (node.start, node.stop, node.step)]
        return ":".join(bounds).removesuffix(":")

    def operator(self, node: Operation) -> str:
        sign, precedence, _ = OPERATORS[node.target]
        if precedence == _PREFIX:
            return sign + self.operand(node.args[0], precedence + 1)
        left, right = node.args
        if precedence == _POWER and type(left) in (int, float):
            return f"({self.argument(left)}) ** {self.operand(right, _ATOM)}"  # -2 ** x is -(2 ** x)
        groups_left = precedence not in (_COMPARISON, _POWER)
        return f"{self.operand(left, precedence + (not groups_left))} {sign} {self.operand(right, precedence + 1)}"

    def operation(self, node: Operation) -> str:
        spelling, args = node.spelling, node.args
        if spelling is Spelling.FUNCTION:
            return node.target + self.arguments(args, node.kwargs)
        if spelling is Spelling.OPERATOR:
            return self.operator(node)
        owner = self.operand(args[0], _ATOM)
        if spelling is Spelling.METHOD:
            return f"{owner}.{node.target}{self.arguments(args[1:], node.kwargs)}"
        if spelling is Spelling.LAYER:
            return owner + self.arguments(args[1:], node.kwargs)
        if spelling is Spelling.SUBSCRIPT:
            return f"{owner}[{self.subscript(args[1])}]"
        if spelling is Spelling.ATTRIBUTE:
            return f"{owner}.{node.target}"
        sign = "" if node.target == "setitem" else OPERATORS[node.target].sign
        return f"{owner} {sign}= {self.argument(args[1])}"


def source(node: Any, name_of: Callable[[int], str] = "${}".format, device: str = "$device") -> str:
    """An argument as Python source. `device` is the text that ends the arguments of a call that takes a device."""
    return SourceWriter(name_of, device).argument(node)
