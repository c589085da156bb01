"""An outline as a Program. Each node that computes a tensor becomes a step; arithmetic on sizes is written in place."""

import math
import operator
import random
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from fxgen.calls.schemas import name_of_target, overload_of
from fxgen.calls.written import emit_first, imported_rule, written
from fxgen.grow.builder import MAX_RANK, Builder, Misfit, TooLarge, Value
from fxgen.grow.generation import assemble, with_input
from fxgen.grow.settings import Settings
from fxgen.importing.control import CONTROL_FLOW, control_call
from fxgen.importing.outline import REGION, Outline
from fxgen.importing.paths import with_paths
from fxgen.importing.spelling import BOOKKEEPING, spelled
from fxgen.program import dtypes as dt
from fxgen.program import scopes
from fxgen.program.choices import RuleId, StepKind
from fxgen.program.expressions import Operation, Ref, Spelling
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Step, Type
from fxgen.program.sizes import concrete

MOST_ELEMENTS = 2**26  # in one tensor. Every operator is run to find its type, and every trial copies the inputs
_QUERIES = frozenset(
    ("size", "shape", "dim", "ndim", "numel", "stride", "dtype", "sym_size", "sym_numel", "sym_stride")
)
_NUMBER_MODULES = ("_operator", "math", "builtins")


class Stuck(Misfit):
    """The graph can't be imported past this node."""

    def __init__(self, node: fx.Node, cause: Exception) -> None:
        name = "" if node.op in ("placeholder", "get_attr", "output") else f"{name_of_target(node.target)}: "
        limits = f"an input, a weight or a result may have {MOST_ELEMENTS:,} elements, and {MAX_RANK} dimensions"
        self.node, self.too_large = node, isinstance(cause, TooLarge) or getattr(cause, "too_large", False)
        super().__init__(
            f"a tensor is too large or has too many dimensions: {limits}" if self.too_large else f"{name}{cause}"
        )


def empty_builder(settings: Settings, training: bool = False) -> Builder:
    """A builder for programs that are written out, which may be of any length and size."""
    return Builder(replace(settings, max_ops=10**6, max_elements=MOST_ELEMENTS), random.Random(0), {}, training)


def apply_call(b: Builder, name: str, operation: Operation, imports: tuple[str, ...] = ()) -> list[Value]:
    """Adds the call just as it is, or raises Misfit with the cause."""
    step = written(Step(RuleId(name, StepKind.IMPORTED).key, scope=b.scope), operation)
    return b.replay(step, imported_rule(step.op, imports)._replace(build=partial(emit_first, [step])))


def _name(node: fx.Node, args: Any) -> str:
    return args[1] if node.target is getattr else name_of_target(node.target)


class _Translator:
    def __init__(self, outline: Outline, b: Builder, guesses: Mapping[fx.Node, Any]) -> None:
        self.outline, self.b, self.held = outline, b, {**outline.held, **guesses}
        self.env: dict[fx.Node, Any] = {}
        self.leaves: dict[int, Ref] = {}
        self.imports: dict[str, None] = {}
        self.outputs: list[int] = []

    def leaf(self, leaf: Leaf) -> Ref:
        if leaf.id in self.leaves:
            return self.leaves[leaf.id]
        b, (shape, dtype, _) = self.b, leaf.type
        if math.prod(map(b.example, shape or ())) > b.settings.max_elements or len(shape or ()) > MAX_RANK:
            raise TooLarge
        if dtype in dt.EVERY:
            return self.leaves.setdefault(leaf.id, Ref(b.add_leaf(leaf).id))
        # No leaf has a dtype such as uint16, but a step can give one.
        stand_in = b.add_leaf(replace(leaf, type=Type(shape, "int32" if "int" in dtype else "float32")))
        cast = Operation(Spelling.METHOD, "to", (Ref(stand_in.id), getattr(torch, dtype)))
        return self.leaves.setdefault(leaf.id, self.step("to", cast))

    def step(self, name: str, operation: Operation, imports: tuple[str, ...] = ()) -> Any:
        self.imports |= dict.fromkeys(imports)
        results = [Ref(value.id) for value in apply_call(self.b, name, operation, tuple(self.imports))]
        is_bare = len(results) == 1 and self.b.steps[-1].operation == operation
        return results[0] if is_bare else tuple(results) or None

    def enter(self, region: str, is_on: bool) -> str:
        """Gives the scope that there was."""
        outer, parts = self.b.scope, {*self.b.scope.split(".")} - {region} | {region * is_on}
        self.b.scope = ".".join(part for part in scopes.REGIONS if part in parts)
        return outer

    def inlined(self, region: str, is_on: bool, body: Outline, *values: Any) -> Any:
        """The results of a graph that a higher-order operator runs inside a region."""
        if any(isinstance(value, Leaf) for node, value in body.held.items() if node.op != "placeholder"):
            raise Misfit("a region holds a weight of its own")
        self.held |= body.held | dict(zip(body.graph.find_nodes(op="placeholder"), values))
        outer, results = self.enter(region, is_on), self.run(body)
        self.b.scope = outer
        return results

    def higher_order(self, name: str, args: Any) -> Any:
        if name in CONTROL_FLOW:
            results = self.step(name.removesuffix("_impl"), control_call(name, args, self.imports)[0])
            return results if isinstance(results, tuple) else (results,)
        if name == "wrap_with_set_grad_enabled":
            return self.inlined(scopes.NO_GRAD, not args[0], *args[1:])
        if name == "wrap_with_autocast":
            return self.inlined(scopes.AUTOCAST, args[2], *args[4:])
        if name == "tag_activation_checkpoint":
            return self.inlined(scopes.CHECKPOINT, True, *args)
        raise Misfit("this higher-order operator isn't supported")

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, Ref) and not self.b.values[value.id].scalar

    def needs_no_step(self, node: fx.Node, args: Any) -> bool:
        """Whether it reads a tensor's sizes, or computes with numbers alone."""
        name = _name(node, args)
        on_numbers = getattr(node.target, "__module__", "") in _NUMBER_MODULES or name.startswith("sym_")
        return name in _QUERIES or (on_numbers and not any(map(self.is_tensor, pytree.tree_leaves(args))))

    def writing_call(self, node: fx.Node, target: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """What `auto_functionalized` stands for: the operator that writes, on copies. Capture wraps it again."""
        schema, given = target._schema, dict(kwargs)
        names = [item.name for item in schema.arguments if item.alias_info and item.alias_info.is_write]

        spare = [self.env[each] for each in node.all_input_nodes if each.op == "call_function" and len(each.users) == 1]

        def own(x: Ref) -> Ref:
            """A copy would come between this call and the one before it in a pattern."""
            is_spare = x in spare and self.b.values[x.id].base == x.id and pytree.tree_leaves(kwargs).count(x) == 1
            return x if is_spare else self.step("clone", Operation(Spelling.METHOD, "clone", (x,)))

        copied = partial(pytree.tree_map_only, Ref, own)
        if "_all_bases" in given:
            copies = copied(list(given.pop("_all_bases")))
            given |= {
                name: copies[given.pop(f"_{name}_base_index")] for name in names if f"_{name}_base_index" in given
            }
            if any(key.startswith("_") and not key.endswith("_alias") for key in given):
                raise Misfit("it writes to a view or to a list")
        else:
            copies = [copied(given.get(name)) for name in names]
            given |= dict(zip(names, copies))
        given = {item.name: given[item.name] for item in schema.arguments if item.name in given}
        result = self.call(fx.Graph().call_function(target), (), given)
        return (*(result if len(schema.returns) > 1 else [result]), *copies)

    def call(self, node: fx.Node, args: Any, kwargs: dict[str, Any]) -> Any:
        name = _name(node, args)
        if node.op == "call_module":
            layer = self.held[node]
            return self.step(layer.code[3:].partition("(")[0], *spelled(node, (self.leaf(layer), *args), kwargs))
        if name in BOOKKEEPING or (name == "device" and node.target is getattr):
            return None
        if args and isinstance(args[0], tuple | list | dict):
            if node.target is operator.getitem and not isinstance(args[1], Ref | Operation):
                return args[0][args[1]]
            if node.target is getattr and name in ("values", "indices"):
                return args[0][name == "indices"]
        if name.startswith("auto_functionalized"):
            return self.writing_call(node, overload_of(args[0]), kwargs)
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            return self.higher_order(name, args)
        if name == "_set_grad_enabled":
            return self.enter(scopes.NO_GRAD, not args[0])
        if name == "_enter_autocast":
            return self.enter(scopes.AUTOCAST, args[2:3] != (False,))
        if name == "_exit_autocast":
            return self.enter(scopes.AUTOCAST, scopes.AUTOCAST in args[0])
        operation, imports = spelled(node, args, kwargs)
        if not self.needs_no_step(node, args):
            return self.step(name, operation, imports)
        self.imports |= dict.fromkeys(imports)
        return operation

    def output(self, values: list[Any]) -> None:
        for position, value in enumerate(values):
            if position in self.outline.written:
                place = self.env[self.outline.written[position]]
                self.step("copy_", Operation(Spelling.METHOD, "copy_", (place, value)))
            elif self.is_tensor(value):
                self.outputs.append(value.id)

    def run(self, outline: Outline) -> Any:
        """Gives what the graph returns."""
        for node in outline.graph.nodes:
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), self.env.__getitem__)
            self.b.scope = node.meta.get(REGION, self.b.scope)
            try:
                if node.op in ("placeholder", "get_attr"):
                    self.env[node] = pytree.tree_map_only(Leaf, self.leaf, self.held[node])
                elif node.op != "output":
                    self.env[node] = self.call(node, args, dict(kwargs))
                elif outline is self.outline:
                    self.output(pytree.tree_leaves(args))
            except (Misfit, LookupError) as cause:  # the latter for a result that isn't there
                raise Stuck(node, cause) from cause
        return args[0]


def translated(outline: Outline, settings: Settings, guesses: Mapping[fx.Node, Any]) -> Program:
    """`guesses` stand for the wildcards. Raises Stuck."""
    b = empty_builder(settings, outline.training)
    b.bindings |= outline.bindings
    guessed = [leaf for leaf in pytree.tree_leaves(list(guesses.values())) if isinstance(leaf, Leaf)]
    b.next_id = max((leaf.id for leaf in [*outline.leaves, *guessed]), default=-1) + 1
    translator = _Translator(outline, b, guesses)
    translator.run(outline)
    return with_paths(with_input(assemble(b, translator.outputs, "tuple", translator.imports), settings))


def at_fixed_sizes(outline: Outline) -> Outline:
    def fixed(leaf: Leaf) -> Leaf:
        return replace(leaf, type=Type(concrete(leaf.type.shape or (), outline.bindings), leaf.type.dtype))

    held = {node: pytree.tree_map_only(Leaf, fixed, value) for node, value in outline.held.items()}
    return replace(outline, held=held, bindings={})
