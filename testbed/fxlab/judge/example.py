"""A user's own example, and a trial of it exactly as it was given. Nothing here goes through a generated program."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import fx
from torch.export import Dim, ExportedProgram
from torch.utils import _pytree as pytree

from fxgen import Inputs
from fxgen.toolkit import Call
from fxlab.irs.ir import Captured, Dims, flat
from fxlab.judge.case import Role, Scheduled
from fxlab.judge.kernels import unwrapped
from fxlab.judge.schedule import Admits
from fxlab.judge.trial import Trial, reference
from fxlab.oracles.observation import Runnable, copied_inputs

_OTHER_SIZES = 6
_CONSTANTS = (type(None), bool, int, str)  # a module branches and loops on these, which a proxy can't stand for


@dataclass
class Example:
    net: torch.nn.Module
    inputs: Inputs
    has_own_values: bool = True  # a bare graph comes without any, so fxlab has seeded them
    exported: ExportedProgram | None = None  # if that is what was given
    fakes: Sequence[Any] = ()  # what the given graph has on record for each leaf of the inputs

    @property
    def symbolic_sizes(self) -> list[dict[int, torch.SymInt]]:
        """For each leaf of the inputs, by dimension."""
        shapes = [getattr(fake, "shape", ()) for fake in self.fakes]
        return [{dim: n for dim, n in enumerate(shape) if _is_symbolic(n)} for shape in shapes]

    @property
    def is_dynamic(self) -> bool:
        return any(self.symbolic_sizes)

    def symbols(self) -> dict[Any, int]:
        """Each with its value in the example."""
        return {name: int(env.size_hint(name)) for name, env in self._shape_envs().items()}

    def _shape_envs(self) -> dict[Any, Any]:
        sizes = [size.node for by_dim in self.symbolic_sizes for size in by_dim.values()]
        return {name: size.shape_env for size in sizes for name in size.expr.free_symbols}

    def inputs_at(self, bindings: dict[str, int]) -> Inputs:
        """Fresh ones. At other sizes the values repeat, so an index stays one."""
        leaves, spec = pytree.tree_flatten(copied_inputs(tuple(self.inputs)))
        values = {name: bindings.get(str(name), hint) for name, hint in self.symbols().items()}
        for position, by_dim in enumerate(self.symbolic_sizes if bindings else ()):
            for dim, size in by_dim.items():
                x, wanted = leaves[position], max(int(size.node.expr.xreplace(values)), 0)
                leaves[position] = x.index_select(dim, torch.arange(wanted, device=x.device) % x.shape[dim])
        return Inputs(*pytree.tree_unflatten(leaves, spec))

    def other_sizes(self) -> Iterator[Call]:
        """Those that its graph was declared for: all symbols changed at once, and then each alone."""
        symbols, ranges = self.symbols(), {name: env.var_to_range[name] for name, env in self._shape_envs().items()}
        groups = dict.fromkeys([tuple(symbols), *zip(symbols)]) if symbols else {}
        for change in (lambda n: n + 1, lambda n: 2 * n, lambda n: max(n // 2, 2), lambda n: n - 1):
            for group in groups:
                if all(change(symbols[name]) in ranges[name] for name in group):
                    yield Call(tuple((str(name), change(symbols[name])) for name in group))


def _is_symbolic(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and size.node.hint is not None and not size.node.expr.is_number


def _dim_like(size: torch.SymInt) -> Any:
    bounds = size.node.shape_env.bound_sympy(size.node.expr)
    return Dim.AUTO(min=int(bounds.lower), max=int(bounds.upper) if bounds.upper.is_Integer else None)


def _is_on_edge(graph: fx.Graph) -> bool:
    return any(unwrapped(node.target) not in (None, node.target) for node in graph.nodes)


@dataclass
class ExampleTrial(Trial):
    given: Example = field(kw_only=True)

    def module(self) -> torch.nn.Module:
        with self.capturing():
            return copy.deepcopy(self.given.net).to(self.case.device)

    @cached_property
    def eager(self) -> Runnable:
        # An eager `while_loop` compiles its body. Once that has been tried under a dispatch mode, no export can.
        net = self.module()
        return replace(reference(net), call=torch.compiler.set_stance("force_eager")(net.__call__))

    @cached_property
    def _fresh_inputs(self) -> Callable[[Call], Inputs]:
        def fresh(call: Call) -> Inputs:
            inputs = tuple(self.given.inputs_at(dict(call.bindings)))
            return Inputs(*pytree.tree_map_only(torch.Tensor, lambda x: x.to(self.case.device), inputs))

        return fresh

    def inputs(self, call: Call | None = None) -> list[Any]:
        given = super().inputs(call)
        is_flattened = self.case.ir.name != "fx" or hasattr(self.given.net, "_in_spec")
        return pytree.tree_leaves(given) if is_flattened else given

    @property
    def dims(self) -> Dims:
        if not self.given.is_dynamic:
            return None
        by_leaf = dict(zip(map(id, pytree.tree_leaves(tuple(self.given.inputs))), self.given.symbolic_sizes))
        return [dict.fromkeys(by_leaf.get(id(value), ())) for value in flat(self.given.inputs)]

    def other_sizes(self) -> Iterator[tuple[Call, str]]:
        return ((call, "") for call in self.given.other_sizes())

    def schedule(self, admits: Admits, must_refuse: Admits | None = None) -> list[Scheduled]:
        """The second call shows what the first has left behind."""
        resized = list(filter(admits, self.given.other_sizes())) if "sizes" in self.case.oracles else []
        return [self.case.example] * 2 + [Scheduled(call, Role.SIZES) for call in resized[:_OTHER_SIZES]]

    def _exported(self, net: torch.nn.Module, inputs: Inputs) -> ExportedProgram:
        # A copy of a dynamic program would share its shape environment, to which a pass may add guards.
        if self.given.exported and not self.given.is_dynamic and self.case.device == "cpu":
            return copy.deepcopy(self.given.exported)
        shapes: Any = torch.export.ShapesCollection()
        for x, by_dim in zip(pytree.tree_leaves(tuple(inputs)), self.given.symbolic_sizes):
            if by_dim:
                shapes[x] = {dim: _dim_like(size) for dim, size in by_dim.items()}
        return torch.export.export(net, *inputs, dynamic_shapes=shapes if self.given.is_dynamic else None)

    def _is_its_own_graph(self, net: torch.nn.Module, lifted: bool) -> bool:
        if not isinstance(net, fx.GraphModule) or lifted:
            return False
        is_of_aten = self.given.fakes and not (self.given.is_dynamic or self.given.exported)
        return self.case.ir.name == "fx" or bool(is_of_aten and self.case.ir.name in ("aten", "export"))

    def capture(self, lifted: bool) -> Captured:
        ir, net, inputs = self.case.ir, self.module(), self._fresh_inputs(self.case.example.call)
        graph: Any
        with ir.capturing(self.given.is_dynamic):
            if self._is_its_own_graph(net, lifted):
                graph = net
            elif ir.name == "fx":
                (bound := inspect.signature(net.forward).bind(*inputs.args, **inputs.kwargs)).apply_defaults()
                fixed = {name: value for name, value in bound.arguments.items() if type(value) in _CONSTANTS}
                graph = fx.symbolic_trace(net, fixed or None)
            elif not (ir.exported and ir.keywords):
                graph = ir.route(net, *inputs, self.dims)
            else:
                graph = self._exported(net, inputs)
                graph = graph if _is_on_edge(graph.graph) else ir.route(graph, *inputs, self.dims)
        return Captured(net, graph, self.inputs())
