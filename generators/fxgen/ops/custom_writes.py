"""Custom operators that write, as inference engines have. Only their schemas say so: no name ends in `_`."""

from fxgen.grow.builder import Builder, Value
from fxgen.ops.spelling import function, like, rules
from fxgen.program import dtypes as dt

# For each: its schema, its kernel, and how many of its two operands it writes to.
_OPERATORS = {
    "accumulate": ("(Tensor(a!) x, Tensor y) -> ()", "x.add_(y * 2)", 1),
    "gate": ("(Tensor(a!) x, Tensor y) -> ()", "x.copy_(y.sigmoid() * y)", 1),
    "add_norm": ("(Tensor(a!) x, Tensor(b!) y) -> ()", "x.copy_(y.add_(x).tanh())", 2),
    "exchange": ("(Tensor(a!) x, Tensor y) -> Tensor", "x.clone(), x.copy_(y)", 1),
}


def _definition(name: str) -> str:
    """Source that registers the operator, so that a program needs only torch."""
    schema, kernel, _ = _OPERATORS[name]
    result = f"({kernel})[0]" if schema.endswith("Tensor") else f"({kernel}, None)[1]"
    return (
        f'if not hasattr(torch.ops.fxgen, "{name}"): '
        f'torch.library.define("fxgen::{name}", "{schema}"); '
        f'torch.library.impl("fxgen::{name}", "default", lambda x, y: {result})'
    )


def _custom_write(b: Builder, rule: str) -> None:
    name = rule.removeprefix("custom_")
    schema, _, written = _OPERATORS[name]
    # None has a derivative.
    x = b.tensor(dt.FLOATS, where=lambda x: x.writable and not x.grad)

    def fits(y: Value) -> bool:
        alike = not y.scalar and (y.shape, y.dtype) == (x.shape, x.dtype)
        return alike and not y.grad and y.base != x.base and (y.writable or written == 1)

    y = b.pick(fits, lambda: b.fresh(x.shape, x.dtype, 0), 0.6)
    results = [like(x)] * schema.endswith("Tensor")
    b.emit(function(f"torch.ops.fxgen.{name}.default", x, y), *results, writes=x)
    if written == 2:
        b.note_write(y)


for _name in _OPERATORS:
    _options = {"needs": ("mutation",), "weight": 0.15, "imports": (_definition(_name),)}
    rules(f"custom_{_name}", "custom_write", "auto_functionalized auto_functionalized_v2", **_options)(_custom_write)
