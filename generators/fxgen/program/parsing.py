"""Source text to an `Operation`: the inverse of `expressions.source`, for stored programs and for templates."""

import ast
import re
from collections.abc import Collection
from functools import lru_cache
from itertools import count
from typing import Any

import torch

from fxgen.program.expressions import DEVICE, OPERATORS, Lambda, LocalName, Name, Operation, Ref, Spelling

_BY_SYNTAX = {operator.syntax: name for name, operator in OPERATORS.items()}
# `$7`, `$device` and a template's `{k}` aren't Python, so each gets a name that no program uses.
_REF, _GAP, _DEVICE = "__ref_", "__gap_", "__device"


def _is_global(node: ast.expr, parameters: Collection[str]) -> bool:
    """Whether it is a dotted name, such as `torch.linalg.norm`, that starts with no value of the program."""
    if isinstance(node, ast.Attribute):
        return _is_global(node.value, parameters)
    return isinstance(node, ast.Name) and not node.id.startswith((_REF, _GAP)) and node.id not in parameters


def _constant(text: str) -> Any:
    if text in (_DEVICE, "Ellipsis"):
        return DEVICE if text == _DEVICE else ...
    owner, _, name = text.partition(".")
    value = vars(torch).get(name) if owner == "torch" else None
    return value if isinstance(value, torch.dtype | torch.memory_format | torch.layout) else Name(text)


def _call(node: ast.Call, parameters: Collection[str]) -> Any:
    args = tuple(_argument(item, parameters) for item in node.args)
    kwargs = tuple((str(item.arg), _argument(item.value, parameters)) for item in node.keywords)
    if any(item.arg is None for item in node.keywords):
        raise ValueError("a step can't unpack keyword arguments")
    if _is_global(node.func, parameters):
        function = ast.unparse(node.func)
        if function in ("float", "slice"):
            return float(*args) if function == "float" else slice(*args)
        if function == "torch.device":
            return Name(ast.unparse(node))
        return Operation(Spelling.FUNCTION, function, args, kwargs)
    if isinstance(node.func, ast.Attribute):
        return Operation(Spelling.METHOD, node.func.attr, (_argument(node.func.value, parameters), *args), kwargs)
    return Operation(Spelling.LAYER, "", (_argument(node.func, parameters), *args), kwargs)


def _argument(node: ast.expr | None, parameters: Collection[str] = ()) -> Any:
    def each(*nodes: ast.expr | None) -> tuple[Any, ...]:
        return tuple(_argument(item, parameters) for item in nodes)

    match node:
        case None:
            return None
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.BinOp(ast.Constant(), ast.Add() | ast.Sub(), ast.Constant(complex())):
            return ast.literal_eval(node)
        case _ if _is_global(node, parameters):
            return _constant(ast.unparse(node))
        case ast.Name(name):
            return Ref(int(name.removeprefix(_REF))) if name.startswith(_REF) else LocalName(name.removeprefix(_GAP))
        case ast.Tuple(items):
            return each(*items)
        case ast.List(items):
            return list(each(*items))
        case ast.Dict(keys, values):
            return dict(zip(each(*keys), each(*values)))
        case ast.Slice(lower, upper, step):
            return slice(*each(lower, upper, step))
        case ast.Lambda(signature, body):
            names = tuple(item.arg for item in signature.args)
            parts = body.values if isinstance(body, ast.BoolOp) and isinstance(body.op, ast.Or) else [body]
            return Lambda(names, tuple(_argument(part, (*names, *parameters)) for part in parts))
        case ast.Call():
            return _call(node, parameters)
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in _BY_SYNTAX:
            return Operation(Spelling.OPERATOR, _BY_SYNTAX[type(sign)], each(left, right))
        case ast.UnaryOp(sign, operand) if type(sign) in _BY_SYNTAX:
            return Operation(Spelling.OPERATOR, _BY_SYNTAX[type(sign)], each(operand))
        case ast.Subscript(owner, index):
            return Operation(Spelling.SUBSCRIPT, "getitem", each(owner, index))
        case ast.Attribute(owner, name):
            return Operation(Spelling.ATTRIBUTE, name, each(owner))
    raise ValueError(f"a step can't hold {type(node).__name__} syntax")


def _statement(body: list[ast.stmt], parameters: Collection[str]) -> Any:
    match body:
        case [ast.Assign([ast.Subscript() as place], value)]:
            return Operation(Spelling.ASSIGNMENT, "setitem", (_argument(place), _argument(value)))
        case [ast.AugAssign(place, sign, value)]:
            return Operation(Spelling.ASSIGNMENT, _BY_SYNTAX[type(sign)], (_argument(place), _argument(value)))
        case [ast.Expr(value)]:
            return _argument(value, parameters)
    return None


def parse(code: str, parameters: Collection[str] = ()) -> Operation:
    """The operation that a step's `code` spells. Raises ValueError if it spells none."""
    python = re.sub(r"\$(\d+)", rf"{_REF}\1", code).replace("$device", f", device={_DEVICE}")
    try:
        operation = _statement(ast.parse(python).body, parameters)
    except SyntaxError as error:
        raise ValueError(f"{code!r} doesn't compile ({error.msg})") from error
    if not isinstance(operation, Operation):
        raise ValueError(f"{code!r} isn't one operation")
    return operation


@lru_cache(maxsize=512)
def template(text: str, parameters: tuple[str, ...] = ()) -> Operation:
    """An operation with a `Variable` for each of the parameters and for each gap, as in `{0} % 2 == {k}`."""
    positions = count()
    return parse(re.sub(r"\{(\w*)\}", lambda gap: f"{_GAP}{gap[1] or next(positions)}", text), parameters)
