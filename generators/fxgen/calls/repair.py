"""When an edit has changed one operand of a call, the other operands and the sizes among its arguments follow."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from fxgen.calls.arguments import is_invalid, with_argument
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
        yield with_argument(operation, place, rest)


def _fixed_sizes(values: list[Value]) -> set[int]:
    return {size for value in values for size in value.shape if is_static(size)}


def _leaders_and_followers(b: Builder, operation: Operation) -> tuple[list[Value], list[Value]]:
    """Computed operands lead, or else the first. Layers only follow."""
    values = [b.values[value] for value in operation.reads if not b.values[value].scalar]
    tensors = [value for value in values if value.id not in b.leaves or not b.leaves[value.id].code]
    leaders = [value for value in tensors if value.id not in b.leaves] or tensors[:1]
    return leaders, [value for value in values if value not in leaders]


def in_one_dtype(b: Builder, operation: Operation) -> Iterator[Operation]:
    leaders, followers = _leaders_and_followers(b, operation)
    if leaders and "float" in (dtype := leaders[0].dtype):
        floats = {x.id: Type(x.shape, dtype) for x in followers if "float" in x.dtype and x.dtype != dtype}
        yield from [_retyped(b, operation, floats, {})] if floats else ()


def refitted(b: Builder, operation: Operation) -> Iterator[Operation]:
    """Calls with other sizes, the likeliest to run first."""
    leaders, followers = _leaders_and_followers(b, operation)
    if not leaders:
        return
    lead, theirs, followers = leaders[0], _fixed_sizes(leaders), [x for x in followers if not b.leaves[x.id].code]
    ours = _fixed_sizes(followers) | {node for node in walk(operation) if type(node) is int and node > 1}
    renamings = list(product(sorted(ours - theirs), sorted(theirs - ours or theirs)))
    for old, new in b.rng.sample(renamings, min(len(renamings), 4)):
        types = {x.id: Type(tuple(new if size == old else size for size in x.shape), x.dtype) for x in followers}
        if not is_invalid(renamed := _retyped(b, operation, types, {old: new})):
            yield renamed
    if all(map(is_static, lead.shape)):
        yield from _refactored(b, operation, math.prod(lead.shape))
        if types := {x.id: Type(lead.shape[-x.rank or lead.rank :], x.dtype) for x in followers}:
            yield _retyped(b, operation, types, {})
