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
from fxgen.importing.outline import Outline
from fxgen.importing.paths import with_paths
from fxgen.importing.spelling import spelled
from fxgen.program import dtypes as dt
from fxgen.program.choices import RuleId, StepKind
from fxgen.program.expressions import Lambda, LocalName, Operation, Ref, Spelling
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Step, Type
from fxgen.program.sizes import concrete

MOST_ELEMENTS = 2**26  # in one tensor. Every operator is run to find its type, and every trial copies the inputs
_LONGEST_BRANCH = 200  # operators, once each result that is used twice has been written out twice
# Capture adds these by itself.
_BOOKKEEPING = frozenset(("_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size"))
_QUERIES = frozenset(
    ("size", "shape", "dim", "ndim", "numel", "stride", "dtype", "sym_size", "sym_numel", "sym_stride")
)
_NUMBER_MODULES = ("_operator", "math", "builtins")


class Stuck(Misfit):
    """The graph can't be imported past this node."""

    def __init__(self, node: fx.Node, cause: Exception) -> None:
        name = "" if node.op in ("placeholder", "get_attr", "output") else f"{name_of_target(node.target)}: "
        limits = f"an input, a weight or a result may have {MOST_ELEMENTS:,} elements, and {MAX_RANK} dimensions"
        self.node, self.too_large = node, isinstance(cause, TooLarge)
        super().__init__(
            f"a tensor is too large or has too many dimensions: {limits}" if self.too_large else f"{name}{cause}"
        )


def empty_builder(settings: Settings, training: bool = False) -> Builder:
    """A builder for programs that are written out, which may be of any length and size."""
    return Builder(replace(settings, max_ops=10**6, max_elements=MOST_ELEMENTS), random.Random(0), {}, training)


def apply_call(b: Builder, name: str, operation: Operation, imports: tuple[str, ...] = ()) -> list[Value]:
    """Adds the call just as it is, or raises Misfit with the cause."""
    step = written(Step(RuleId(name, StepKind.IMPORTED).key), operation)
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
        if dtype in dt.ALL:
            return self.leaves.setdefault(leaf.id, Ref(b.add_leaf(leaf).id))
        # No leaf has a dtype such as float8, but a step can give one.
        stand_in = b.add_leaf(replace(leaf, type=Type(shape, "int32" if "int" in dtype else "float32")))
        cast = Operation(Spelling.METHOD, "to", (Ref(stand_in.id), getattr(torch, dtype)))
        return self.leaves.setdefault(leaf.id, self.step("to", cast))

    def step(self, name: str, operation: Operation, imports: tuple[str, ...] = ()) -> Any:
        self.imports |= dict.fromkeys(imports)
        results = [Ref(value.id) for value in apply_call(self.b, name, operation, tuple(self.imports))]
        is_bare = len(results) == 1 and self.b.steps[-1].operation == operation
        return results[0] if is_bare else tuple(results) or None

    def branch(self, outline: Outline) -> Lambda:
        """A branch of `torch.cond`, as one expression."""
        env: dict[fx.Node, Any] = {}
        lengths: dict[fx.Node, int] = {}
        checks = []
        for node in outline.graph.nodes:
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), env.__getitem__)
            lengths[node] = 1 + sum(lengths[item] for item in node.all_input_nodes)
            if node.op in ("get_attr", "call_module") or lengths[node] > _LONGEST_BRANCH:
                raise Misfit("a branch is too long, or holds a weight or a branch of its own")
            if node.op == "placeholder":
                env[node] = LocalName(f"a{len(env)}")
            elif node.op == "output":
                results = pytree.tree_leaves(args)
            elif _name(node, args) not in _BOOKKEEPING:
                env[node], imports = spelled(node, args, kwargs)
                self.imports |= dict.fromkeys(imports)
                checks += [env[node]] * (env[node].target == "torch._check")
        parameters = tuple(value.name for value in env.values() if isinstance(value, LocalName))
        return Lambda(parameters, (*checks, results[0] if len(results) == 1 else tuple(results)))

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
        if name in _BOOKKEEPING or (name == "device" and node.target is getattr):
            return None
        if args and isinstance(args[0], tuple | list | dict):
            if node.target is operator.getitem and not isinstance(args[1], Ref | Operation):
                return args[0][args[1]]
            if node.target is getattr and name in ("values", "indices"):
                return args[0][name == "indices"]
        if name.startswith("auto_functionalized"):
            return self.writing_call(node, overload_of(args[0]), kwargs)
        if node.target is torch.ops.higher_order.cond:
            args = (args[0], self.branch(args[1]), self.branch(args[2]), args[3])
            result = self.step("cond", *spelled(node, args, kwargs))
            return result if isinstance(result, tuple) else (result,)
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

    def run(self) -> None:
        for node in self.outline.graph.nodes:
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), self.env.__getitem__)
            try:
                if node.op in ("placeholder", "get_attr"):
                    self.env[node] = pytree.tree_map_only(Leaf, self.leaf, self.held[node])
                elif node.op == "output":
                    self.output(pytree.tree_leaves(args))
                else:
                    self.env[node] = self.call(node, args, dict(kwargs))
            except (Misfit, LookupError) as cause:  # the latter for a result that isn't there
                raise Stuck(node, cause) from cause


def translated(outline: Outline, settings: Settings, guesses: Mapping[fx.Node, Any]) -> Program:
    """`guesses` stand for the wildcards. Raises Stuck."""
    b = empty_builder(settings, outline.training)
    b.bindings |= outline.bindings
    guessed = [leaf for leaf in pytree.tree_leaves(list(guesses.values())) if isinstance(leaf, Leaf)]
    b.next_id = max((leaf.id for leaf in [*outline.leaves, *guessed]), default=-1) + 1
    translator = _Translator(outline, b, guesses)
    translator.run()
    return with_paths(with_input(assemble(b, translator.outputs, "tuple", translator.imports), settings))


def at_fixed_sizes(outline: Outline) -> Outline:
    def fixed(leaf: Leaf) -> Leaf:
        return replace(leaf, type=Type(concrete(leaf.type.shape or (), outline.bindings), leaf.type.dtype))

    held = {node: pytree.tree_map_only(Leaf, fixed, value) for node, value in outline.held.items()}
    return replace(outline, held=held, bindings={})
