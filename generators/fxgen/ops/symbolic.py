"""Size arithmetic, data-dependent sizes and runtime checks."""

import operator
from collections.abc import Sequence
from typing import Any

from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.ops.pointwise import promoted
from fxgen.ops.spelling import formula, function, indexed, infix, like, method, rules
from fxgen.program import dtypes as dt
from fxgen.program.calls import holds
from fxgen.program.expressions import Lambda, Operation
from fxgen.program.records import Effects, Type
from fxgen.program.sizes import (
    Size,
    floor_div,
    is_static,
    larger,
    lowest,
    normal,
    product,
    remainder,
    smaller,
    symbol,
    symbols_in,
    with_dim,
)

DATA_DEPENDENT: dict[str, Any] = {"needs": ("data_dependent",), "effects": Effects(data_dependent=True)}


def number(b: Builder, kinds: tuple[str, ...] = ("int",)) -> Value:
    return b.pick(lambda n: n.scalar and n.dtype in kinds, None, 1)


def _may_be_negative(n: Value) -> bool:
    return n.dtype == "int" and lowest(n.expr, {}) < 0


def count(b: Builder) -> Value:
    """An integer of the program that is never negative."""
    return b.pick(lambda n: n.scalar and n.dtype == "int" and not _may_be_negative(n), None, 1)


@rules("size", "size", "sym_size shape getattr", weight=2, effects=Effects(lender=0))
def _size(b: Builder, name: str) -> None:
    x = b.tensor(rank=(1, 5))
    dim = b.dim(x, where=lambda dim: not is_static(x.shape[dim]) or all(map(is_static, x.shape)))
    code = formula(b.choose("spelling", ["{}.shape[{}]", "{}.size({})"]), x, dim)
    b.emit(code, Type(None, "int", x.shape[dim]))


@rules("numel", "size", "sym_numel", weight=0.5, effects=Effects(lender=0))
def _numel(b: Builder, name: str) -> None:
    x = b.tensor()
    b.emit(method("numel", x), Type(None, "int", product(x.shape)))


_LONGEST_FORMULA = 12  # operations. Longer ones cost sympy seconds, in a capture too
_FORMULAS = [
    "{0} + 1", "{0} * 2", "{0} // 2", "{0} + {1}", "{0} * {1}", "({0} + 1) // 2", "{0} // 2 * 2", "{0} // 3", "{0} % 2",
    "{0} % 3", "{0} % 4 + 1", "-{0} % 4", "{0} * {0}", "{0} - 3", "{0} - {1}", "({0} - 4) // 3", "{0} // ({1} + 1)",
    "{0} % ({1} + 1)", "torch.sym_min({0}, 4)", "torch.sym_max({0}, 3)", "torch.sym_min({0}, {1})",
    "torch.sym_max({0}, {1})", "torch.sym_max({0} - 4, 0)",
]  # fmt: skip
_ON_SIZES: dict[str, Any] = vars(operator) | {
    "floordiv": floor_div,
    "mod": remainder,
    "torch.sym_min": smaller,
    "torch.sym_max": larger,
}


def _meaning(node: Any) -> Size:
    return normal(_ON_SIZES[node.target](*map(_meaning, node.args))) if isinstance(node, Operation) else node


@rules("size_arithmetic", "size", "floordiv")
def _size_arithmetic(b: Builder, name: str) -> None:
    n, text = number(b), b.choose("formula", _FORMULAS)
    m = count(b) if "({1} + 1)" in text else number(b) if "{1}" in text else n
    result = _meaning(formula(text, n.expr, m.expr))
    if not is_static(result) and result.count_ops() > _LONGEST_FORMULA:
        raise Misfit
    b.emit(formula(text, n, m), Type(None, "int", result))


@rules("scale_by_size", "size", "sym_size", weight=1.5)
def _scale(b: Builder, name: str) -> None:
    n, x = number(b, ("int", "float")), b.tensor(dt.NUMBERS)
    sign = b.choose("sign", "*+/-")
    dtype = dt.floating(promoted(x, n)) if sign == "/" else promoted(x, n)
    b.emit(formula(f"{{}} {sign} {{}}", x, n), like(x, dtype))


@rules("sized_constructor", "size", "sym_size", weight=1.5)
def _sized(b: Builder, name: str) -> None:
    n = count(b)
    options = {"ones({}": (n.expr,), "zeros({}, 2": (n.expr, 2), "arange({}": (n.expr,)}
    spelling = b.choose("spelling", list(options))
    dtype = "int64" if "arange" in spelling else "float32"
    b.emit(formula(f"torch.{spelling}$device)", n), Type(options[spelling], dtype))


@rules("item", "data", "_local_scalar_dense", weight=2, **DATA_DEPENDENT)
def _item(b: Builder, name: str) -> None:
    kind = b.choose("kind", ["int", "int", "int", "float", "signed"])
    # An element of a vector: symbolic tracing takes a 0-d integer input for a size.
    source = b.control("float32" if kind == "float" else "int64")
    value = symbol(f"u{source.id}")
    if kind == "signed":
        b.emit(method("item", infix("sub", indexed(source, 0), 2)), Type(None, "int", value - 2))
    else:
        b.emit(method("item", indexed(source, 0)), Type(None, kind, value))


@rules("nonzero", "data", **DATA_DEPENDENT)
def _nonzero(b: Builder, name: str) -> None:
    controlled = b.choose("controlled", [True, False])
    x = b.control("bool") if controlled else b.tensor(rank=(1, 3))
    found = symbol(f"u{x.id if controlled else b.result_id()}")
    b.emit(method("nonzero", x), Type((found, x.rank), "int64"), contiguous=False)
    if x.rank == 1:
        b.note_indices(x.shape[0], distinct=True)


@rules("masked_select", "data", "index getitem", **DATA_DEPENDENT)
def _masked_select(b: Builder, name: str) -> None:
    x = b.tensor(rank=(1, 4))
    way = b.choose("way", ["{0}[{0} > 0]", "{0}[{1}]", "{0}.masked_select({1})", "rows"])
    mask = b.shaped(x.shape[:1] if way == "rows" else x.shape, "bool") if way != "{0}[{0} > 0]" else None
    found = symbol(f"u{b.result_id()}")
    shape = with_dim(x.shape, 0, found) if way == "rows" else (found,)
    b.emit(formula(way.replace("rows", "{0}[{1}]"), x, mask), Type(shape, x.dtype), contiguous=False)


_CONDITIONS = {
    "int": [
        "{0} >= {k}", "{0} <= {k}", "{0} > {k}", "{0} < {k}", "{0} != {k}", "{0} == {k}", "{0} >= {k}", "{0} <= {k}",
        "{0} % 2 == 0", "{0} % 2 == 1", "{0} % 3 != 0", "{0} // 2 <= {k}", "{0} / 2 > 1.2", "{0} * {0} <= 16",
        "{0} <= {1}", "{0} != {1}", "{0} == {1}", "{0} + {1} <= 9", "({0} < 2) | ({0} > {k})",
        "({0} > 0) & ({0} <= {k})", "{0} % 3 == 0", "{0} % 4 != 1", "({0} > 2) & ({0} < {k})",
        "({0} % 2 == 0) | ({0} < {k})", "({0} >= {k}) & ({0} % 3 != 0)", "2 * {0} + 1 >= {k}", "{0} < {1}",
        "{0} >= {1}", "{0} > {1}", "{0} - {1} < {k}", "{0} * {1} <= 12", "{0} == 2 * {1}", "({0} + {1}) % 2 == 0",
        "({0} <= {k}) | ({1} > 3)", "({0} >= 3) & ({1} <= {k})", "({0} < {1}) | ({0} == {k})",
        "({0} != {1}) & ({1} < {k})", "torch.sym_max({0}, {1}) <= {k}", "torch.sym_min({0}, {1}) >= {k}",
    ],
    "float": ["{0} >= {k}", "{0} < {k}", "{0} > {k}", "{0} <= {k}", "{0} * 2 != 2.0", "({0} > -1.0) & ({0} < {k})"],
}  # fmt: skip
_BOUNDS: dict[str, list[Any]] = {
    "int": [2, 1, 3, 4, 5, 6, 0],
    "signed": [0, 0, 0, 1, -1, 2, 3],
    "float": [0.0, 1.0, -1.0, 2.0],
}


def _known(b: Builder, n: Value) -> bool:
    """Whether the inputs decide its value, so that a condition on it can be made to hold or fail."""
    return n.scalar and all(name in b.bindings for name in symbols_in(n.expr))


def checking(
    b: Builder, template: str, operands: Sequence[Any], meanings: Sequence[str], bounds: Sequence[Any] = _BOUNDS["int"]
) -> tuple[Operation, str]:
    """A `torch._check` that the example passes, and its condition with the operands' `meanings` in their place."""
    meaning = template.replace("torch.sym_m", "M").format
    bound = b.choose("bound", [k for k in bounds if holds(meaning(*meanings, k=k), b.bindings)])
    message = [Lambda((), ("unsupported value",))] * b.choose("message", [False] * 7 + [True])
    return function("torch._check", formula(template, *operands, k=bound), *message), meaning(*meanings, k=bound)


_CHECK_NAMES = "_check _assert_scalar _assert sym_constrain_range_for_size ge le"


@rules("check", "data", _CHECK_NAMES, weight=2, needs=("data_dependent",))
def _check(b: Builder, name: str) -> None:
    n = b.pick(lambda n: _known(b, n) and not is_static(n.expr), None, 1)
    relates = b.hinted("relates", lambda wanted: n.dtype == "int")
    template = b.choose("condition", [text for text in _CONDITIONS[n.dtype] if relates in (None, "{1}" in text)])
    m = b.pick(lambda m: _known(b, m) and m.dtype == "int" and m is not n, None, 1) if "{1}" in template else n
    meanings = [f"({value.expr})" for value in (n, m)]
    bounds = _BOUNDS["signed" if _may_be_negative(n) else n.dtype]
    code, condition = checking(b, template, (n, m), meanings, bounds)
    b.emit(code, condition=condition)
