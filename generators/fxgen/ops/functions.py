"""Custom `autograd.Function`s, whose backward isn't the derivative of their forward."""

from fxgen.grow.builder import Builder
from fxgen.ops.spelling import function, like, rules
from fxgen.program import dtypes as dt


@rules("straight_through reverse_gradient clipped_product", "function", "autograd_function_apply", weight=0.7)
def _function(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS)
    others = [b.shaped(x.shape, x.dtype)] if name == "clipped_product" else []
    b.emit(function(name, x, *others), like(x))
