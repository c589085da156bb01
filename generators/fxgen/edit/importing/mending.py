"""When an edit has changed one operand of a call, the other operands and the sizes among its arguments follow."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from fxgen.grow.builder import Builder, Value
from fxgen.program.expressions import Operation, Ref, mapped, walk
from fxgen.program.records import Type
from fxgen.program.sizes import is_static


def _retyped(b: Builder, operation: Operation, types: dict[int, Type], sizes: dict[int, int]) -> Operation:
    """With new leaves of these types in the place of some, and with some numbers replaced."""
    new = {
        old: Ref(b.add_leaf(replace(b.leaves[old], id=b.new_id(), type=kind, name="")).id)
        for old, kind in types.items()
        if kind != b.leaves[old].type
    }

    def change(node: Any) -> Any:
        return new.get(node.id, node) if isinstance(node, Ref) else sizes.get(node, node) if type(node) is int else node

    return mapped(operation, change)


def _refactored(b: Builder, operation: Operation, elements: int) -> Iterator[Operation]:
    """With one entry of a list of sizes changed, so that they hold `elements` in all."""
    for place, sizes in enumerate(operation.args):
        if type(sizes) not in (list, tuple) or not all(type(size) is int and size > 0 for size in sizes):
            continue
        if math.prod(sizes) == elements:
            continue
        options = [[*sizes[:at], 1, *sizes[at + 1 :]] for at in range(len(sizes))]
        fitting = [(at, rest) for at, rest in enumerate(options) if elements % math.prod(rest) == 0]
        at, rest = b.rng.choice(fitting or [(0, [1] * max(len(sizes), 1))])
        rest[at] = elements // math.prod(rest)
        yield replace(operation, args=(*operation.args[:place], rest, *operation.args[place + 1 :]), _code="")


def _fixed_sizes(values: list[Value]) -> set[int]:
    return {size for value in values for size in value.shape if is_static(size)}


def mended(b: Builder, operation: Operation) -> Iterator[Operation]:
    """Calls like one that doesn't run, the likeliest to run first."""
    tensors = [b.values[value] for value in operation.reads if not b.values[value].scalar]
    tensors = [value for value in tensors if value.id not in b.leaves or b.leaves[value.id].kind != "layer"]
    if not tensors:
        return
    leaders = [value for value in tensors if value.id not in b.leaves] or tensors[:1]
    followers = [value for value in tensors if value not in leaders]
    lead = leaders[0]
    floats = {x.id: Type(x.shape, lead.dtype) for x in followers if "float" in x.dtype and x.dtype != lead.dtype}
    if floats and "float" in lead.dtype:
        yield _retyped(b, operation, floats, {})
    theirs = _fixed_sizes(leaders)
    ours = _fixed_sizes(followers) | {node for node in walk(operation) if type(node) is int and node > 1}
    renamings = list(product(sorted(ours - theirs), sorted(theirs - ours or theirs)))
    for old, new in b.rng.sample(renamings, min(len(renamings), 4)):
        types = {x.id: Type(tuple(new if size == old else size for size in x.shape), x.dtype) for x in followers}
        yield _retyped(b, operation, types, {old: new})
    if all(map(is_static, lead.shape)):
        yield from _refactored(b, operation, math.prod(lead.shape))
        if followers:
            yield _retyped(
                b, operation, {x.id: Type(lead.shape[-x.rank or lead.rank :], x.dtype) for x in followers}, {}
            )
