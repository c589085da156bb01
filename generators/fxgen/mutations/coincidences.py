"""Another rank together with equal sizes. A pass that works along the wrong axis raises, unless two sizes are equal."""

from collections.abc import Collection, Iterator
from functools import partial

from fxgen.grow.builder import MAX_RANK
from fxgen.mutations.edit import Edit, EditSite, frozen
from fxgen.mutations.surgery import is_free, with_fields, with_sizes
from fxgen.program.program import Program
from fxgen.program.sizes import Shape, is_static

_LATE = {"higher": 0, "unbatched": 0, "same": 0, "two higher": 1, "inner": 1}  # in turns


def _ranks(shape: Shape, size: int) -> dict[str, Shape]:
    ranks = {"higher": (size, *shape), "unbatched": shape[1:], "same": shape, "two higher": (size, size, *shape)}
    ranks["inner"] = (*shape[:2], size, *shape[2:])
    return {name: other for name, other in ranks.items() if 0 < len(other) <= MAX_RANK}


def _with_shape(ids: Collection[int], shape: Shape, program: Program) -> Program:
    """The calls are kept, since few rules would choose such a rank."""
    return with_fields(ids, {"shape": shape}, frozen(program))


def _all_equal(ids: Collection[int], shape: Shape, size: int, program: Program) -> Program:
    sizes = {n: size for leaf in program.leaves for n in leaf.type.shape or () if n != 1}
    return with_fields(ids, {"shape": shape}, with_sizes(sizes, frozen(program)))


def edits(program: Program, site: EditSite) -> Iterator[Edit]:
    for number, leaf in enumerate([leaf for leaf in site.leaves(program) if leaf.kind == "input"][:2]):
        shape = leaf.type.shape or ()
        results = [kind.shape for step in program.steps if leaf.id in step.reads for _, kind in step.results]
        if not all(map(is_static, (*shape, *(result := (*results, None)[0] or shape)))):
            continue
        ids = [x.id for x in program.input_leaves() if is_free(x) and x.type.shape == shape]
        # A size that the operator sets, such as a count of channels, stays. The others are made to give it too.
        for size in dict.fromkeys(n for n in (*result[1:2], *result[::-1]) if n > 1):
            moved = [n + size - made for n, made in zip(shape, result)] if len(shape) == len(result) else shape
            for name, other in _ranks(tuple(moved), size).items() if min(moved, default=1) > 0 else ():
                if other != shape:
                    yield Edit(("leaf", number, name, "sizes"), other, partial(_with_shape, ids, other), _LATE[name])
        for size in (3, 2):
            for name, other in _ranks((size,) * len(shape), size).items():
                yield Edit(("leaf", number, name, "sizes"), other, partial(_all_equal, ids, other, size), _LATE[name])
