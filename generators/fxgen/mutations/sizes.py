"""Other ranks and sizes of inputs and weights."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from fxgen.grow.builder import MAX_RANK
from fxgen.mutations.edit import Edit, EditSite, with_alike
from fxgen.mutations.surgery import with_fields, with_sizes
from fxgen.program.program import Program
from fxgen.program.sizes import INPUT_SYMBOLS, Shape, with_dim


def _shapes(shape: Shape) -> Iterator[tuple[str, Shape]]:
    ranks = (), (2, *shape), shape[1:], (1, *shape), (2, 1, *shape), shape[-1:], (*shape[:1], *shape)
    yield from (("rank", other) for other in ranks if len(other) <= MAX_RANK)
    alike = (3,) * len(shape), (5, 2, 4, 3, 2)[: len(shape)], (1,) * len(shape), shape[::-1]
    yield from (("sizes", other) for other in alike)
    for dim in range(len(shape)):
        yield from ((f"size {dim}", with_dim(shape, dim, size)) for size in (1, 5, 0, 8, 2, 3))


def _rebound(name: str, value: int, program: Program) -> Program:
    return replace(program, bindings=tuple((dict(program.bindings) | {name: value}).items()))


def edits(program: Program, site: EditSite) -> Iterator[Edit]:
    leaves = site.leaves(program)
    for number, leaf in enumerate(leaves):
        groups = with_alike(program, leaves, leaf, "shape")
        for what, shape in _shapes(leaf.type.shape or ()):
            for ids in groups if shape != leaf.type.shape else ():
                late = 0.3 * number + 0.4 * what.startswith("size ")
                yield Edit(
                    ("leaf", number, what, len(ids) > 1), shape, partial(with_fields, ids, {"shape": shape}), late
                )
    sizes = list(dict.fromkeys(size for leaf in leaves for size in leaf.type.shape or ()))
    for new in dict.fromkeys([*sizes, 1, 0, 5, 6, 4]):
        for old in (size for size in sizes if size != new):
            yield Edit(("leaf", "size everywhere"), (old, new), partial(with_sizes, {old: new}))
    # In the example, a symbol often equals another size by accident.
    bindings = {name: value for name, value in program.bindings if name in INPUT_SYMBOLS}
    values = [min(n, 6) for other in bindings.values() for n in (other, other + 1, 2 * other)]
    for name, value in ((name, value) for value in dict.fromkeys([*values, 2, 3, 4, 1]) for name in bindings):
        if value != bindings[name]:
            yield Edit(("example", name, "size"), value, partial(_rebound, name, value))
