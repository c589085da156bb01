"""Gives an imported program's weights and layers the paths that they had."""

import keyword
from collections import Counter
from dataclasses import replace

from torch import nn

from fxgen.program.program import Program

_TAKEN = frozenset(dir(nn.Module())) | {"forward"}


def _can_nest(owner: str) -> bool:
    return all(part.isidentifier() and not keyword.iskeyword(part) and part not in _TAKEN for part in owner.split("."))


def _nested_owners(program: Program, paths: dict[int, tuple[str, str]]) -> set[str]:
    """The submodules that can stay. In a program, no two attributes share a name, and a step has one owner."""
    names = Counter(name for _, name in paths.values())
    names.update({part for owner, _ in paths.values() for part in owner.split(".")})
    owners = {owner for owner, _ in paths.values() if owner and _can_nest(owner)}
    owners -= {owner for owner, name in paths.values() if names[name] > 1}
    for step in program.steps:
        if len(mixed := {paths[value][0] for value in step.reads if value in paths}) > 1:
            owners -= mixed
    return owners


def with_paths(program: Program) -> Program:
    """Its leaves are named by their paths. One that can't stay in its submodule has underscores for the dots."""
    paths = {leaf.id: leaf.name.rpartition(".")[::2] for leaf in program.leaves if leaf.name}
    nested = _nested_owners(program, paths)
    scope, steps = "", []
    for step in program.steps:
        # A step without weights stays in the submodule of the one before it, so that a submodule isn't cut in two.
        for owner in (paths[value][0] for value in step.reads if value in paths):
            scope = owner if owner in nested else ""
        steps.append(replace(step, scope=f"{scope}.{step.scope}".strip(".")))
    names = {value: name if owner in nested else f"{owner}.{name}".strip(".") for value, (owner, name) in paths.items()}
    flat = {value: name.replace(".", "_") for value, name in names.items() if name not in _TAKEN}
    leaves = tuple(replace(leaf, name=flat.get(leaf.id, "")) for leaf in program.leaves)
    return replace(program, leaves=leaves, steps=tuple(steps))
