"""What is unusual about a program apart from its operators, and an edit that takes each such thing away."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fxgen.edit.rebuilding import resized, with_leaves
from fxgen.grow.settings import FREE_FILLS, Settings
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Type
from fxgen.program.sizes import INPUT_SYMBOLS, is_static, substitute, with_dim

_PLAIN_FIELDS = {"layout": "contiguous", "keyword": False, "name": "", "declared": "auto"}
_PLAIN_IF_FREE = {"fill": "normal", "kind": "input"}  # indices, divisors and running statistics must keep these
_FIELDS = ("dtype", *_PLAIN_FIELDS, *_PLAIN_IF_FREE)


class Removal(NamedTuple):
    kind: str
    edit: Callable[[Program], Program]  # its result needs a rebuild


def _plain_dtype(settings: Settings) -> str:
    return settings.dtypes[0]  # float32, unless the user has ruled it out


def _odd_fields(leaf: Leaf, settings: Settings) -> dict[str, Any]:
    """The leaf's fields that aren't plain, with their plain values."""
    plain: dict[str, Any] = dict(_PLAIN_FIELDS)
    if leaf.kind != "layer" and leaf.fill in FREE_FILLS:
        plain |= _PLAIN_IF_FREE | {"dtype": _plain_dtype(settings)}
    actual = vars(leaf) | {"dtype": leaf.type.dtype}
    return {field: value for field, value in plain.items() if actual[field] != value}


def count(program: Program, settings: Settings) -> int:
    total = sum(len(_odd_fields(leaf, settings)) for leaf in program.leaves)
    total += sum(not is_static(size) for leaf in program.leaves for size in leaf.type.shape or ())
    return total + sum(bool(step.scope) for step in program.steps) + program.training + (program.container != "tuple")


def _with_field(field: str, value: Any, ids: list[int], program: Program) -> Program:
    def change(leaf: Leaf) -> Leaf:
        changes = {"type": Type(leaf.type.shape, value)} if field == "dtype" else {field: value}
        return replace(leaf, **changes) if leaf.id in ids else leaf

    changed = replace(program, leaves=tuple(map(change, program.leaves)))
    return with_leaves(changed, lambda _: None)


def at_example_sizes(program: Program, names: tuple[str, ...] = INPUT_SYMBOLS) -> Program:
    """With these symbols fixed at the values that they have in the example."""
    bindings = {name: value for name, value in program.bindings if name in names}
    return with_leaves(program, lambda leaf: resized(leaf, lambda size: substitute(size, bindings)))


def _with_fixed_dim(identifier: int, dim: int, program: Program) -> Program:
    def change(leaf: Leaf) -> Leaf | None:
        shape = leaf.type.shape or ()
        if leaf.id != identifier or dim >= len(shape):
            return None
        size = substitute(shape[dim], dict(program.bindings))
        return replace(leaf, type=Type(with_dim(shape, dim, size), leaf.type.dtype))

    return with_leaves(program, change)


def _unscoped(program: Program) -> Program:
    return replace(program, steps=tuple(replace(step, scope="") for step in program.steps))


def _leaf_removals(program: Program, settings: Settings) -> Iterator[Removal]:
    """Each field for all leaves, for those that share an odd value, and for each: operands may have to match."""
    odd = {leaf.id: _odd_fields(leaf, settings) for leaf in program.leaves}
    for field in _FIELDS:
        leaves = [leaf for leaf in program.leaves if field in odd[leaf.id]]
        groups = [leaves]
        if field == "dtype":
            dtypes = dict.fromkeys(leaf.type.dtype for leaf in leaves)
            groups += [[leaf for leaf in leaves if leaf.type.dtype == dtype] for dtype in dtypes]
        groups += [[leaf] for leaf in leaves]
        for ids in dict.fromkeys(tuple(leaf.id for leaf in group) for group in groups if group):
            yield Removal(field, partial(_with_field, field, odd[ids[0]][field], list(ids)))


def _without_output(output: int, program: Program) -> Program:
    left = list(program.outputs)
    if len(left) > 1 and output in left:
        left.remove(output)
    return replace(program, outputs=tuple(left))


def removals(program: Program, settings: Settings) -> Iterator[Removal]:
    """Edits that take away one oddity each, kind by kind. Within a kind, those that take away more come first."""
    if any(step.scope for step in program.steps):
        yield Removal("scope", _unscoped)
    if program.container != "tuple":
        yield Removal("container", partial(replace, container="tuple"))
    if program.training:
        yield Removal("training", partial(replace, training=False))
    names = tuple(name for name, _ in program.bindings if name in INPUT_SYMBOLS)
    for group in dict.fromkeys([names, *zip(names)] if names else []):
        yield Removal("symbol", partial(at_example_sizes, names=group))
    yield from _leaf_removals(program, settings)
    for leaf in program.leaves:
        symbolic = [dim for dim, size in enumerate(leaf.type.shape or ()) if not is_static(size)]
        yield from (Removal("dimension", partial(_with_fixed_dim, leaf.id, dim)) for dim in symbolic)
    for output in program.outputs if len(program.outputs) > 1 else ():
        yield Removal("output", partial(_without_output, output))
