"""A branch of `torch.cond`, or a loop's body, as a small generated program, written out as one expression."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.grow.dice import Dice
from fxgen.grow.settings import Rule
from fxgen.ops.spelling import TABLE, indexed, infix, method, torch_constant
from fxgen.program import dtypes as dt
from fxgen.program.contents import FREE_FILLS
from fxgen.program.expressions import LocalName, Ref, mapped, walk
from fxgen.program.records import Leaf, Type
from fxgen.program.sizes import broadcast

_SEEDS = range(50)
_TRIES = 4
_OUTSIDE = ("size", "sized", "opinfo", "quantized_tensor", "collective", "complex", "function", "region")


class Branch(NamedTuple):
    body: Any
    leaves: dict[str, Leaf]  # by parameter: the further operands that it needs


def _suits(rule: Rule) -> bool:
    """A branch has no effects, layers or Python numbers, and its rules run no code."""
    return not (rule.needs or rule.imports or rule.name[0].isupper() or rule.family in _OUTSIDE)


def _operators(b: Builder) -> list[str]:
    """Those of the program's mix. If the settings leave none, a branch may still add."""
    names = [name for name, rule in b.settings.rules.items() if name in TABLE and _suits(rule)] or ["add"]
    favoured = [name for name in b.favoured if name in names]
    return names + favoured * (2 * len(names) // max(len(favoured), 1))


def _inner_builder(b: Builder, seed: int, names: list[str]) -> Builder:
    rules = {name: TABLE[name] for name in names}
    settings = replace(b.settings, rules=rules, max_ops=len(names), mutation=False, contiguous=True)
    settings = replace(settings, dtypes=tuple(dtype for dtype in settings.dtypes if dtype in dt.ALL))
    inner = Builder(settings, Dice(seed), b.bindings, training=False)
    inner.minimums = dict(b.minimums)
    return inner


def _like_operand(x: Value, last: Value, body: Any) -> Any:
    """Both branches must give a new tensor with the type and the layout of `t`."""
    if (last.shape, last.dtype, last.base, last.contiguous) == (x.shape, x.dtype, last.id, True) and last.id != x.id:
        return body
    if last.dtype != x.dtype:
        body = method("to", body, torch_constant(x.dtype))
    return infix("add", LocalName("t"), body if broadcast(x.shape, last.shape) == x.shape else method("sum", body))


def generated(b: Builder, kind: Type, side: str) -> Branch:
    """A branch on `t`, which is of this kind. Its operators and its seed are the step's choices."""
    operators = _operators(b)
    names = [b.choose(f"{side}{index}", operators) for index in range(b.choose(f"{side}_length", [1, 2, 2, 3]))]
    inner = _inner_builder(b, b.choose(f"{side}_seed", _SEEDS), names)
    first = last = inner.add_leaf(Leaf(inner.new_id(), "input", kind))
    inner.pool.append(first)
    for name in names:
        for _ in range(_TRIES):
            with suppress(Misfit):
                last = inner.apply(name, last)[0]
                break
    b.minimums = inner.minimums
    parameters = {value: f"{side}{value}" for value in inner.leaves} | {first.id: "t"}
    trees: dict[int, Any] = {value: LocalName(name) for value, name in parameters.items()}
    for step in inner.steps:
        tree = mapped(step.operation, lambda node: trees[node.id] if type(node) is Ref else node)
        for position, value in enumerate(step.ids):
            trees[value] = indexed(tree, position) if len(step.ids) > 1 else tree
    used = {node.name for node in walk(trees[last.id]) if type(node) is LocalName} - {"t"}
    leaves = {name: inner.leaves[value] for value, name in parameters.items() if name in used}
    return Branch(_like_operand(first, last, trees[last.id]), leaves)


def is_whole(x: Value) -> bool:
    """Control flow takes no operands that share memory, and wants the same strides from every path."""
    return x.contiguous and x.base == x.id


def operands_for(b: Builder, leaves: dict[str, Leaf], taken: list[Value]) -> dict[str, Value]:
    """A value of the program for each of a branch's leaves. `taken` lists the step's operands, and gains these."""
    for leaf in leaves.values():
        shape, dtype = leaf.type.shape or (), leaf.type.dtype
        if leaf.fill in FREE_FILLS:
            taken.append(b.shaped(shape, dtype, 0.5, 0.3, lambda y: is_whole(y) and y not in taken))
        else:
            taken.append(b.special(shape, dtype, leaf.fill, "buffer" if leaf.kind == "buffer" else None))
    return dict(zip(leaves, taken[len(taken) - len(leaves) :]))
