"""`while_loop`, `scan` and `map`. Their bodies are generated, and close over values of the program."""

from typing import Any

from fxgen.grow.builder import Builder, Value
from fxgen.ops.branches import generated, is_whole, operands_for
from fxgen.ops.spelling import argument, function, indexed, infix, like, rules, torch_constant
from fxgen.ops.symbolic import DATA_DEPENDENT
from fxgen.program import control_flow
from fxgen.program import dtypes as dt
from fxgen.program.expressions import DEVICE, Lambda, LocalName, filled
from fxgen.program.records import Type
from fxgen.program.sizes import Shape, is_static

_LOOP: dict[str, Any] = {"data_sized": False, "weight": 0.7, **DATA_DEPENDENT}


def _body(b: Builder, kind: Type, variable: Any, side: str, taken: list[Value]) -> Any:
    """A generated function of `variable`, with the same type."""
    branch = generated(b, kind, side)
    closure = operands_for(b, branch.leaves, taken)
    return filled(branch.body, {"t": variable} | {name: argument(value) for name, value in closure.items()})


def _start(b: Builder, shape: Shape, dtype: str, name: str, taken: list[Value]) -> Any:
    """What a carried tensor is at first: most often an accumulator's zeros."""
    way = b.choose(name, ["zeros", "zeros", "zeros", "ones", "operand"] if all(map(is_static, shape)) else ["operand"])
    if way != "operand":
        return function(f"torch.{way}", shape, dtype=torch_constant(dtype), device=DEVICE)
    taken.append(b.shaped(shape, dtype, where=lambda y: is_whole(y) and y not in taken))
    return taken[-1]


def _joined(b: Builder, name: str, carried: Any, other: Any) -> Any:
    return infix(b.choose(name, ["add", "sub", "mul"]), carried, other)


@rules("while_loop", "control", "higher_order", **_LOOP)
def _while_loop(b: Builder, name: str) -> None:
    x = b.tensor(dt.WIDE, (1, 3), is_whole)
    names, taken, starts, updates = ("a", "c")[: b.choose("carried", [1, 2, 2])], [x], list[Any](), []
    for carried in map(LocalName, names):
        # Accumulators mostly start alike.
        is_alike = starts and type(starts[0]) is not Value and b.choose("starts_alike", [True, True, False])
        starts.append(starts[0] if is_alike else _start(b, x.shape, x.dtype, f"{carried.name}_start", taken))
        # It gathers a function of the operand, or goes through a function and then meets the operand.
        inner, outer = (
            (argument(x), carried) if b.choose(f"{carried.name}_gathers", [True, False]) else (carried, argument(x))
        )
        updates.append(_joined(b, f"{carried.name}_sign", outer, _body(b, like(x), inner, carried.name, taken)))
    trips: Any = b.choose("trips", [2, 3, 1, 0, "data", "data"])
    count = LocalName("i")
    test = Lambda(("i", *names), (infix("lt", count, indexed(b.control("int64"), 0) if trips == "data" else trips),))
    body = Lambda(("i", *names), ((infix("add", count, 1), *updates),))
    zero = function("torch.zeros", (), dtype=torch_constant("int64"), device=DEVICE)
    code = function(control_flow.WHILE_LOOP, test, body, (zero, *starts))
    b.emit(code, Type((), "int64"), *[like(x)] * len(names), contiguous=False)


@rules("scan map", "control", "higher_order map_impl", **_LOOP)
def _over_rows(b: Builder, name: str) -> None:
    xs = b.tensor(dt.WIDE, (2, 4), is_whole)
    b.nonempty(xs)
    kind, taken, row, carry = Type(xs.shape[1:], xs.dtype), [xs], LocalName("row"), LocalName("carry")
    of_row = _body(b, kind, row, "row", taken)
    if name == "map":
        b.emit(function(control_flow.MAP, Lambda(("row",), (of_row,)), xs), like(xs), contiguous=False)
        return
    start = _start(b, xs.shape[1:], xs.dtype, "start", taken)
    results = _joined(b, "sign", carry, of_row), infix("add", row, _body(b, kind, carry, "carry", taken))
    code = function(control_flow.SCAN, Lambda(("carry", "row"), (results,)), start, xs)
    b.emit(code, kind, like(xs), contiguous=False)
