"""A program on smaller sizes. A size that is a product of others stays one."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from sympy import primefactors

from fxgen.calls.written import filled_in, template_of, written
from fxgen.mutations.surgery import resized
from fxgen.program.expressions import mapped, walk
from fxgen.program.program import Program
from fxgen.program.records import Leaf

_SMALL = 8  # generated sizes go up to this


def _numbers(leaf: Leaf) -> Iterator[Any]:
    return walk(filled_in(leaf.code, ())) if leaf.code else iter(leaf.type.shape or ())


def large_sizes(program: Program) -> list[int]:
    """Those of its leaves and layers."""
    return [n for leaf in program.leaves for n in _numbers(leaf) if type(n) is int and n > _SMALL]


def _with_numbers(new: Mapping[int, int], program: Program) -> Program:
    def change(node: Any) -> Any:
        return new.get(node, -new.get(-node, -node)) if type(node) is int else node

    def of_leaf(leaf: Leaf) -> Leaf:
        if leaf.code:
            return replace(leaf, code=mapped(filled_in(leaf.code, ()), change).code)
        return replace(resized(leaf, change), fill=min(leaf.fill, 2) if isinstance(leaf.fill, int) else leaf.fill)

    steps = [written(step, mapped(step.operation, change)) if template_of(step) else step for step in program.steps]
    return replace(program, leaves=tuple(map(of_leaf, program.leaves)), steps=tuple(steps))


def smaller_sizes(program: Program) -> Iterator[Program]:
    """One size and all its multiples are divided: by as much as can be, and then by as little. Each needs a rebuild."""
    if not (sizes := set(large_sizes(program))):
        return
    results = [n for step in program.steps for _, kind in step.results for n in kind.shape or ()]
    sizes |= {n for n in results if type(n) is int and n > _SMALL}
    for size in sorted(sizes):
        least = primefactors(size)[0]
        for divisor in dict.fromkeys([size // least, least] * (least < size)):
            yield _with_numbers({n: n // divisor for n in sizes if n % size == 0}, program)
        yield from (_with_numbers({size: alone}, program) for alone in (3, size // 2))
