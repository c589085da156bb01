"""Which input sizes a symbolic capture admits: its guards, value ranges and shared symbols must all hold."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch


def expression_of(size: Any) -> Any:
    return sympy.Integer(size) if isinstance(size, int) else size.node.expr


def evaluate(size: Any, bindings: Mapping[Any, Any]) -> int | None:
    """A size under the bindings; None if it has symbols that they leave open."""
    if isinstance(size, int):
        return size
    value = sympy.sympify(size.node.expr.xreplace(bindings))
    return int(value) if value.is_number else None


class Admission:
    """A snapshot of what a ShapeEnv assumes about some fake inputs (or their TensorMetadata)."""

    def __init__(self, fakes: Sequence[Any]) -> None:
        self.layouts = [self._layout(fake) if hasattr(fake, "shape") else None for fake in fakes]
        symbolic = [size for fake in fakes for size in getattr(fake, "shape", ()) if isinstance(size, torch.SymInt)]
        self.shape_env: Any
        self.shape_env = env = symbolic[0].node.shape_env if symbolic else None
        self.guards = [env.replace(guard.expr) for guard in env.guards] if env else []
        self.ranges = dict(env.var_to_range) if env else {}
        self.assumes_nothing = not any(self.layouts)

    @staticmethod
    def _layout(fake: Any) -> tuple[list[Any], list[Any]]:
        strides = fake.stride() if callable(fake.stride) else fake.stride
        offset = [fake.storage_offset()] if isinstance(fake, torch.Tensor) else []
        return [expression_of(size) for size in fake.shape], [expression_of(size) for size in (*strides, *offset)]

    def bind(self, inputs: Sequence[Any]) -> dict[Any, Any] | None:
        """The symbols' values for these inputs, or None if they aren't admitted."""
        equations: list[tuple[Any, int]] = []
        for layout, real in zip(self.layouts, inputs):
            if layout is not None:
                equations += zip(layout[0], real.shape)
                strides = zip(layout[1], (*real.stride(), real.storage_offset()), (*real.shape, 2))
                equations += [(expr, stride) for expr, stride, size in strides if size > 1 and expr.is_Symbol]
        bindings = {expr: sympy.Integer(value) for expr, value in equations if expr.is_Symbol}
        for expr, value in equations:
            expr = expr.xreplace(bindings)
            if len(expr.free_symbols) == 1 and expr.is_polynomial():
                roots = [root for root in sympy.roots(expr - value) if root.is_Integer and root >= 0]
                bindings |= dict(zip(expr.free_symbols, roots))
            if expr.xreplace(bindings) != value:
                return None
        if any(name in self.ranges and value not in self.ranges[name] for name, value in bindings.items()):
            return None
        try:
            return bindings if all(guard.xreplace(bindings) == sympy.true for guard in self.guards) else None
        except (ZeroDivisionError, TypeError):
            return None

    def admits(self, inputs: Sequence[Any]) -> bool:
        return self.bind(inputs) is not None
