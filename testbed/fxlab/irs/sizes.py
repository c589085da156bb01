"""Symbolic sizes in a sketch. A real run is given numbers that remember how they were worked out, and fxlab's own
propagator then finds the symbolic shapes.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx
from torch._dynamo.source import ConstantSource
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental.sym_node import METHOD_TO_OPERATOR
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, free_unbacked_symbols
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from fxgen import Program
from fxgen.toolkit import Leaf
from fxlab.passes import propagate_shapes
from fxlab.passes._asserts.recording import recorded_checks

aten = torch.ops.aten
SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool
_CLASSES = dict(zip((int, float, bool), SYMBOLIC))
_OPERATORS: dict[str, Any] = {
    **METHOD_TO_OPERATOR, "sym_and": operator.and_, "sym_or": operator.or_, "and_": operator.and_, "or_": operator.or_,
    "floordiv": operator.floordiv, "truediv": operator.truediv, "pow": operator.pow, "sym_int": torch.sym_int,
}  # fmt: skip
_MOST_KEPT, _MOST_USES = 8, 50  # sets of symbols, and sketches for each
_GIVE_THE_VALUE = ("guard_", "statically_known_true", "int_", "bool_")


def _checked(condition: Any) -> None:
    """A check as a program makes it. Only then is one on input sizes recorded, and told from any other guard."""
    torch._check(condition)


class SketchedNumber:
    """What a SymInt, SymFloat or SymBool holds. It gets its node only if an operator reads it."""

    def __init__(self, graph: fx.Graph, value: Any, target: Any = None, *operands: Any) -> None:
        self.graph, self.value, self.target, self.operands = graph, value, target, operands
        self._node: fx.Node | None = None

    def symbolic(self) -> Any:
        return _CLASSES[type(self.value)](self)

    def argument(self) -> Any:
        if self.target is not None and self._node is None:
            operands = tuple(each.argument() if isinstance(each, SketchedNumber) else each for each in self.operands)
            self._node = self.graph.call_function(self.target, operands)
        return self._node or self.value

    def expect_true(self, *place: Any) -> Any:
        if isinstance(condition := self.argument(), fx.Node):
            self.graph.call_function(_checked, (condition,))
        return self.value

    def _apply(self, target: Any, *others: "SketchedNumber") -> "SketchedNumber":
        return SketchedNumber(self.graph, target(self.value, *(other.value for other in others)), target, self, *others)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """The rest of the hundred methods that torch calls on a SymNode."""
        if name in _OPERATORS:
            return partial(self._apply, _OPERATORS[name])
        if name.startswith("wrap_"):
            return partial(SketchedNumber, self.graph)
        if name.startswith(_GIVE_THE_VALUE):
            return lambda *place: self.value
        answers = {f"is_{kind.__name__}": type(self.value) is kind for kind in _CLASSES}
        answers |= {"is_constant": False, "is_nested_int": False, "is_symbolic": True, "has_hint": True}
        answers |= {"clone": self, "str": str(self.value), "_graph_repr": str(self.value)}  # type: ignore[dict-item]
        if name not in answers and not name.startswith(("maybe_as_", "constant_", "nested_int")):
            raise AttributeError(name)
        return lambda: answers.get(name)


def real(value: Any) -> Any:
    return pytree.tree_map_only(SYMBOLIC, lambda number: number.node.value, value)


class SizeReads(TorchFunctionMode):
    def __init__(self, graph: fx.Graph, node_of: Callable[[torch.Tensor], fx.Node]) -> None:
        super().__init__()
        self.graph, self.node_of = graph, node_of

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(getattr(func, "__self__", None) if func.__name__ == "__get__" else func, "__name__", "")
        if name not in ("shape", "size", "numel", "item"):
            return func(*args, **(kwargs or {}))
        x, number = args[0], partial(SketchedNumber, self.graph)
        node = self.node_of(torch._from_functional_tensor(x) if torch._is_functional_tensor(x) else x)
        if name == "item":
            value = func(x)
            read = next(reversed(self.graph.nodes))
            (item := number(value, read.target))._node = read
            return item.symbolic()
        if name == "numel":
            return number(func(x), aten.sym_numel.default, node).symbolic()
        sizes = [number(size, aten.sym_size.int, node, dim).symbolic() for dim, size in enumerate(x.shape)]
        dims = [*args[1:], *(kwargs or {}).values()]
        return sizes[dims[0]] if dims else torch.Size(sizes)


class _Symbols:
    """A ShapeEnv remembers what it has worked out, so one serves many sketches, until one of them assumes something."""

    def __init__(self, sizes: Sequence[tuple[str, Any]]) -> None:
        self.env = env = ShapeEnv(duck_shape=False)
        symbols = {name: env.create_symbol(size, ConstantSource(name), DimDynamic.DYNAMIC) for name, size in sizes}
        self.sizes = {name: env.create_symintnode(symbols[name], hint=size) for name, size in sizes}
        self.mode = FakeTensorMode(shape_env=env, allow_non_fake_inputs=True, static_shapes=True)
        self._count, self.uses = len(env.var_to_range), 0

    @property
    def is_as_new(self) -> bool:
        has_assumed = self.env.guards or recorded_checks(self.env) or len(self.env.var_to_range) > self._count
        return not has_assumed and self.uses < _MOST_USES

    def fake(self, leaf: Leaf, x: torch.Tensor) -> torch.Tensor:
        shape = [eval(str(size), {}, self.sizes) for size in leaf.type.shape or ()]
        stride, strides = 1, dict[int, Any]()
        for dim in reversed(x.dim_order()):
            strides[dim], stride = stride, stride * shape[dim]
        meta = torch.empty_strided(shape, [strides[dim] for dim in range(x.dim())], dtype=x.dtype, device="meta")
        return FakeTensor(self.mode, meta, x.device)


_symbols: dict[Any, _Symbols] = {}


def _fake_inputs(program: Program, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    sizes = tuple(binding for binding in program.bindings if binding[0].startswith("s"))
    if len(_symbols) > _MOST_KEPT:
        _symbols.clear()
    if sizes not in _symbols or not _symbols[sizes].is_as_new:
        _symbols[sizes] = _Symbols(sizes)
    _symbols[sizes].uses += 1
    return list(map(_symbols[sizes].fake, program.input_leaves(), inputs))


def propagate(gm: fx.GraphModule, program: Program, inputs: Sequence[torch.Tensor], keeps_checks: bool) -> None:
    """Gives the nodes symbolic values. As in a capture, a size that turns out to be fixed becomes a plain number."""
    for node in gm.graph.nodes:
        node.meta.pop("val", None)
    propagate_shapes(gm, _fake_inputs(program, inputs), mode="symbolic")
    for node in reversed(gm.graph.nodes):
        value = node.meta.get("val")
        if node.target is _checked:
            node.target, node.args = aten._assert_scalar.default, (*node.args, "Runtime assertion failed")
            # A capture turns a check on the inputs' sizes into a guard.
            if not (keeps_checks and free_unbacked_symbols(node.all_input_nodes[0].meta.get("val", 0))):
                gm.graph.erase_node(node)
        elif node.op == "call_function" and isinstance(value, (int, float, *SYMBOLIC)):
            fixed = value.node.maybe_as_int() if isinstance(value, torch.SymInt) else value
            for user in list(node.users) if isinstance(fixed, int | float) else ():
                user.args, user.kwargs = fx.node.map_arg((user.args, user.kwargs), lambda n: fixed if n is node else n)  # noqa: B023
            if not node.users and "unbacked_bindings" not in node.meta:
                gm.graph.erase_node(node)
