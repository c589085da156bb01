"""Evaluates a graph's constants and decides what becomes of each node. Changes nothing."""

import logging
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from fxlab.passes._eager import plain_eager
from fxlab.passes._folding._analysis import Analysis
from fxlab.passes._folding._attributes import fetch
from fxlab.passes._folding._autocast import Setting, may_follow_autocast, settings_that_change
from fxlab.passes._folding._effects import NO_EFFECTS, CallEffects, Purity
from fxlab.passes._folding._memory import PLAIN_TENSORS, Storages, bytes_held
from fxlab.passes._folding._operators import asks_for_gradients, is_cast
from fxlab.passes._folding._symbols import symbol_values
from fxlab.passes._random_state import restoring_random_state

log = logging.getLogger("fxlab.passes.folding")

_SCALARS = (bool, int, float, str, type(None), torch.dtype, torch.device, torch.layout)
_NOT_CONSTANT = object()
_NEVER = float("inf")


@dataclass(frozen=True)
class Options:
    constraint_fn: Callable[[Node], bool] | None
    fold_constructors: bool
    max_bytes: int | None
    impure_fn: Callable[[Node], bool] | None
    storable_fn: Callable[[Node, Tensor], bool] | None
    replacement_fn: Callable[[Node, Tensor], Node | Tensor | None] | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("_fn") and value is not None and not callable(value):
                raise TypeError(f"{name} must be a function, or None; got {value!r}")
        if self.max_bytes is not None and type(self.max_bytes) is not int:
            raise TypeError(f"max_bytes must be an integer, or None for no limit; got {self.max_bytes!r}")
        if self.max_bytes is not None and self.max_bytes < 0:
            raise ValueError(f"max_bytes must not be negative; got {self.max_bytes}")


@dataclass(frozen=True)
class FoldPlan:
    values: dict[Node, Any]  # the nodes to replace, in graph order
    removed: list[Node]  # the nodes that nothing needs after that, in graph order
    evaluated: list[Node]  # the calls among `values` and `removed` that were computed; the other calls were dead
    checks: list[Node]  # the evaluated nodes that ran for their own sake
    written: Storages  # the state that the graph writes
    symbols: dict[Any, Any]  # the value of each data-dependent symbol that the evaluated nodes stood for
    continuous: list[Node]  # the weights and computed calls whose values can have a gradient, in graph order
    autocast: dict[Node, set[Setting]]  # the computed calls that autocast would change

    def tensors_and_literals(self) -> tuple[dict[Node, Tensor], dict[Node, Any]]:
        tensors = {node: value for node, value in self.values.items() if isinstance(value, Tensor)}
        return tensors, {node: value for node, value in self.values.items() if node not in tensors}


def make_plan(analysis: Analysis, options: Options, *, final: bool) -> FoldPlan:
    """A `final` plan is for weights that never change: scalars are to be literals, and what copies always will."""
    with plain_eager():
        planner = _Planner(analysis, options, final)
        plan = planner.run()
        if not (final and planner.copies):
            return plan
        analysis.mark_as_copies(planner.copies)
        del plan, planner
        return _Planner(analysis, options, final).run()


def _can_be_literal(node: Node, value: Any) -> bool:
    """Whether the generated code means the same with the value's `repr` in place of the node's name."""
    for user in node.users:
        if user.op == "output":
            return False
        is_first = bool(user.args) and user.args[0] is node
        if is_first and (user.op == "call_method" or user.target is getattr):
            return False
        if is_first and user.target is operator.pow and repr(value).startswith("-"):
            return False  # -2 ** x is -(2 ** x)
        if isinstance(value, torch.Size) and user.target in (operator.add, operator.mul):
            return False  # FX would make it a plain tuple
    return True


class _Planner:
    """One walk over the graph.

    A value is in `env` until its last reader has been visited. It is in `stored` while some user may remain in the
    graph: `claims` counts those users. A constant that can't be stored remains for as long as it is claimed itself,
    and so goes on claiming its inputs.
    """

    def __init__(self, analysis: Analysis, options: Options, final: bool) -> None:
        self.analysis = analysis
        self.options = options
        self.final = final
        self.written = Storages(analysis.written_state)
        self.env: dict[Node, Any] = {}
        self.stored: dict[Node, Any] = {}
        self.unstored: set[Node] = set()
        self.claims: dict[Node, int] = {}
        self.gone: set[Node] = set()
        self.symbols: dict[Any, Any] = {}
        self.copies: list[Node] = []  # taken for views, which kept their inputs from being stored
        self.continuous: list[Node] = []
        self.autocast: dict[Node, set[Setting]] = {}

    def run(self) -> FoldPlan:
        analysis, env, claims = self.analysis, self.env, self.claims
        live, attributes = analysis.live, analysis.attributes
        readers: dict[Node, int] = {}
        evaluated: list[Node] = []
        for position, node in enumerate(analysis.nodes):
            if node not in live:
                continue
            if node._input_nodes and env.keys().isdisjoint(node._input_nodes):
                continue
            inputs = list(node._input_nodes)
            known = list(filter(env.__contains__, inputs))
            if len(known) == len(inputs):
                is_attribute = node in attributes
                value = self._attribute(node) if is_attribute else self._evaluate(node, position, inputs)
                if value is not _NOT_CONSTANT:
                    claims[node] = readers[node] = len(live.intersection(node.users))
                    if readers[node]:
                        env[node] = value
                        if _is_continuous(value):
                            self.continuous.append(node)
                    if not is_attribute:
                        evaluated.append(node)
                        self.symbols.update(symbol_values(node, value))
                        self._settle(node, value, inputs)
                del value
            for n in known:
                readers[n] -= 1
                if not readers[n]:
                    del env[n]
        gone, stored = self.gone, self.stored
        evaluated = [node for node in evaluated if node in gone or node in stored]
        still_made = {s for node in self.unstored - gone for s in node.meta.get("unbacked_bindings") or ()}
        return FoldPlan(
            values={node: v.detach() if isinstance(v, Tensor) else v for node, v in stored.items()},
            removed=[node for node in analysis.nodes if node in gone or node not in live],
            evaluated=evaluated,
            checks=[node for node in evaluated if analysis.effects.get(node, NO_EFFECTS).kind],
            written=self.written,
            symbols={symbol: number for symbol, number in self.symbols.items() if symbol not in still_made},
            continuous=self.continuous,
            autocast=self.autocast,
        )

    def _is_constant_tensor(self, value: Any) -> bool:
        if type(value) not in PLAIN_TENSORS or (value.requires_grad and self.analysis.differentiates):
            return False
        return not value.is_meta and value not in self.written

    def _attribute(self, node: Node) -> Any:
        value = self.analysis.attributes[node]
        is_constant = self._is_constant_tensor(value) or isinstance(value, GraphModule)
        if is_constant and node not in self.analysis.effects:
            return value
        return _stays(node, "it may be written, or isn't a plain tensor with data")

    def _is_allowed(self, node: Node, analysis: Analysis) -> bool:
        """Asks `constraint_fn` about a call, and about every call in the graphs that it runs."""
        assert self.options.constraint_fn is not None
        return bool(self.options.constraint_fn(node)) and all(
            self._is_allowed(inner, sub)
            for sub in analysis.subgraphs.get(node, ())
            for inner in sub.nodes
            if inner.op.startswith("call_")
        )

    def _evaluate(self, node: Node, position: int, inputs: list[Node]) -> Any:
        analysis, env = self.analysis, self.env
        effects = analysis.effects.get(node, NO_EFFECTS)
        if node.op in ("placeholder", "output"):
            return _NOT_CONSTANT
        if effects.writes or effects.kind >= Purity.BARRIER:
            return _stays(node, "it may write, draw random numbers or have another effect, or it dequantizes")
        if effects.reads_state and not all(map(self._is_constant_tensor, effects.reads_state)):
            return _stays(node, "it holds a tensor that isn't constant")
        if analysis.first_write and not self._precedes_writes(node, position, inputs, effects):
            return _stays(node, "an earlier call may write to its input")
        if self.options.constraint_fn is not None and not self._is_allowed(node, analysis):
            return _stays(node, "constraint_fn refused it")
        may_cast = may_follow_autocast(node)
        spare = (
            {n: env[n].clone() for n in inputs if n in analysis.consumed and isinstance(env[n], Tensor)}
            if may_cast
            else {}
        )
        try:
            value = self._call(node, env) if effects.kind is not Purity.UNVERIFIED else self._call_and_verify(node)
        except Exception as error:  # left in the graph, it raises when and where it did before
            return _stays(node, f"it raised {error!r}")
        if isinstance(value, Tensor):
            if value.requires_grad and asks_for_gradients(node):
                return _stays(node, "it asks for gradients")
            if value.dtype is torch.bfloat16 and self._widens_int8(node, inputs):
                return _stays(node, "it widens int8")
            if not self.options.fold_constructors and all(_is_scalar(env[n]) for n in inputs):
                return _stays(node, "fold_constructors is off")
        if may_cast and (inputs or effects.reads_state or node in analysis.subgraphs):
            operands = {n: env[n] for n in inputs} | spare
            again = partial(self._call, node, operands)
            if settings := settings_that_change(again, value, list(operands.values())):
                self.autocast[node] = settings
        return value

    def _precedes_writes(self, node: Node, position: int, inputs: list[Node], effects: CallEffects) -> bool:
        """Whether the inputs are still unwritten here. If so, the node inherits the later writes to what it views."""
        first_write = self.analysis.first_write
        if any(first_write.get(n, _NEVER) <= position for n in inputs):
            return False
        inherited = [first_write[n] for n in (node, *effects.aliases) if n in first_write]
        if inherited:
            first_write[node] = min(inherited)
        return True

    def _call(self, node: Node, env: dict[Node, Any]) -> Any:
        lookup = env.__getitem__
        args = map_arg(node.args, lookup)
        kwargs = map_arg(node.kwargs, lookup) if node.kwargs else {}
        target: Any = node.target
        if node.op == "call_function":
            return target(*args, **kwargs)
        if node.op == "call_method":
            return getattr(args[0], target)(*args[1:], **kwargs)
        return fetch(self.analysis.gm, node).forward(*args, **kwargs)

    def _call_and_verify(self, node: Node) -> Any:
        """A custom operator's schema can't say that it is random, so watch the generators and run it twice."""
        with restoring_random_state() as has_drawn:
            first, second = self._call(node, self.env), self._call(node, self.env)
            if has_drawn():
                raise RuntimeError("the operator draws random numbers")
        torch.testing.assert_close(first, second, rtol=0, atol=0, equal_nan=True)
        return first

    def _widens_int8(self, node: Node, inputs: list[Node]) -> bool:
        sources = inputs if node in self.analysis.subgraphs else inputs[:1] if is_cast(node) else ()
        return any(getattr(self.env[n], "dtype", None) is torch.int8 for n in sources)

    def _can_store(self, node: Node, value: Any) -> bool:
        analysis = self.analysis
        if node in analysis.first_write or node in analysis.consumed:
            return False
        if type(value) not in PLAIN_TENSORS:
            return _is_scalar(value) and (not self.final or _can_be_literal(node, value))
        if node in analysis.escaping or value.is_meta or value.is_nested:
            return False
        if value.layout is not torch.strided and not value.is_sparse:
            return False  # a module that held one couldn't be copied
        if self.options.max_bytes is not None and bytes_held(value) > self.options.max_bytes:
            return False
        return self.options.storable_fn is None or bool(self.options.storable_fn(node, value))

    def _copies_an_unstored_input(self, node: Node, value: Any) -> bool:
        bases = self.analysis.effects.get(node, NO_EFFECTS).aliases
        is_exposed = node in self.analysis.escaping or node in self.analysis.first_write
        if not is_exposed or self.unstored.isdisjoint(bases):
            return False
        tensors = [self.env[base] for base in bases]
        return all(type(t) in PLAIN_TENSORS for t in (value, *tensors)) and value not in Storages(tensors)

    def _settle(self, node: Node, value: Any, inputs: list[Node]) -> None:
        if not self.claims[node]:  # a check that passed
            self.gone.add(node)
        elif self._can_store(node, value):
            self.stored[node] = value
        else:
            log.debug("%s is constant but can't be stored: it is returned, written, too large or refused", node.name)
            self.unstored.add(node)
            if self._copies_an_unstored_input(node, value):
                self.copies.append(node)
            return
        claims, released = self.claims, list(inputs)
        while released:
            n = released.pop()
            claims[n] -= 1
            if not claims[n]:
                self.gone.add(n)
                self.stored.pop(n, None)
                if n in self.unstored:
                    released += n.all_input_nodes


def _stays(node: Node, reason: str) -> object:
    log.debug("%s is not folded: %s", node.name, reason)
    return _NOT_CONSTANT


def _is_continuous(value: Any) -> bool:
    return value.is_floating_point() or value.is_complex() if isinstance(value, Tensor) else not _is_scalar(value)


def _is_scalar(value: Any) -> bool:
    """An immutable Python value with no tensor in it."""
    return type(value) in _SCALARS or (type(value) in (tuple, torch.Size) and all(map(_is_scalar, value)))
