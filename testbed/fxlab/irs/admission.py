"""Which input sizes a symbolic capture admits: its guards, value ranges and shared symbols must all hold."""

from collections.abc import Sequence
from typing import Any

import sympy
import torch


class Admission:
    """A snapshot of what a ShapeEnv assumes about some fake inputs (or their TensorMetadata).

    Without `checks`, it leaves out what the program's own `torch._check` calls added.
    """

    def __init__(self, fakes: Sequence[Any], checks: bool = True) -> None:
        self.checks, fakes = checks, self._items(fakes)
        self.layouts = [self._layout(fake) if hasattr(fake, "shape") else None for fake in fakes]
        symbolic = [size for fake in fakes for size in getattr(fake, "shape", ()) if isinstance(size, torch.SymInt)]
        self.shape_env: Any
        self.shape_env = env = symbolic[0].node.shape_env if symbolic else None
        self.guards, self.deferred, self.ranges = [], [], {}
        if env and checks:
            self.guards, self.ranges = [env.replace(guard.expr) for guard in env.guards], dict(env.var_to_range)
            # What is assumed of an unbacked input size leaves no guard.
            self.deferred = [each.expr for group in env.deferred_runtime_asserts.values() for each in group]
        elif env:
            self.guards = [guard.expr for guard in env.guards if not self._is_of_a_check(guard.sloc)]
            self.ranges = {name: self._unchecked(name, limits) for name, limits in env.var_to_range.items()}
        self.assumes_nothing = not any(self.layouts)

    @staticmethod
    def _items(values: Sequence[Any]) -> list[Any]:
        """An input may be a container. A TensorMetadata is a tuple too."""
        return torch.utils._pytree.tree_leaves(list(values), is_leaf=lambda value: hasattr(value, "shape"))

    @staticmethod
    def _is_of_a_check(where: Any) -> bool:
        return "torch._check(" in f"{where.maybe_user_loc} {getattr(where.framework_loc, 'line', '')}"

    def _unchecked(self, name: Any, limits: Any) -> Any:
        if (where := self.shape_env.var_to_range_sloc.get(name)) is None or not limits.is_int:
            return limits
        lower = min(limits.lower, 2) if self._is_of_a_check(where.lower) else limits.lower
        return type(limits)(lower, 2**62 if self._is_of_a_check(where.upper) else limits.upper)

    def _expression(self, size: Any) -> Any:
        return sympy.Integer(size) if isinstance(size, int) else size.node.expr if self.checks else size.node._expr

    def _layout(self, fake: Any) -> tuple[list[Any], list[Any]]:
        strides = fake.stride() if callable(fake.stride) else fake.stride
        offset = [fake.storage_offset()] if isinstance(fake, torch.Tensor) else []
        return list(map(self._expression, fake.shape)), list(map(self._expression, (*strides, *offset)))

    def bind(self, inputs: Sequence[Any]) -> dict[Any, Any] | None:
        """The symbols' values for these inputs, or None if they aren't admitted."""
        equations: list[tuple[Any, int]] = []
        for layout, real in zip(self.layouts, self._items(inputs)):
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
            if any(each.xreplace(bindings) == sympy.false for each in self.deferred):
                return None
            return bindings if all(guard.xreplace(bindings) == sympy.true for guard in self.guards) else None
        except (ZeroDivisionError, TypeError, AssertionError):
            return None

    def admits(self, inputs: Sequence[Any]) -> bool:
        return self.bind(inputs) is not None
