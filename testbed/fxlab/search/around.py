"""The user's own examples: each as it was given, and as the program that its variations start from."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from fxgen import Inputs, Program
from fxgen.toolkit import (
    Settings,
    dynamic_dims,
    fill_for_use,
    import_module,
    import_outline,
    narrowed,
    tensor,
)
from fxlab.errors import UsageError
from fxlab.irs.ir import fake_inputs, unlifted
from fxlab.judge.example import Example
from fxlab.subjects.loading import load_object

_FORMS = "around takes (module, args), a GraphModule, an ExportedProgram, a list of those, or a function that gives one"


@dataclass
class Recorded:
    """A graph that a pass was given in one of its tests."""

    test: str
    graph: Any  # in one of the forms of an example, or None if it couldn't be copied
    program: Program | None
    trouble: str


@dataclass
class Around:
    label: str
    example: Example | None  # None if it is a program already, or a graph that says nothing of its inputs
    program: Program | None  # as near to it as an import gets
    start: Program | None  # the same inside the check's domain, for variations
    trouble: str = ""  # why it couldn't be imported
    is_asked_for: bool = True  # so it is an error if it can be neither imported nor judged

    @property
    def changes(self) -> str:
        """What its import changed."""
        if self.program is None or self.start is None:
            return f"it can't be imported, so it isn't varied: {self.trouble}"
        leaves = pytree.tree_leaves(tuple(self.example.inputs)) if self.example else []
        tensors = [x for x in leaves if isinstance(x, torch.Tensor)]
        symbolic = sum(map(len, self.example.symbolic_sizes if self.example else dynamic_dims(self.program)))
        dtypes = {leaf.type.dtype for leaf in self.start.input_leaves()}
        changes = {
            "seeded its weights and inputs": bool(self.example and self.example.has_own_values),
            "fixed its dynamic sizes": symbolic > sum(map(len, dynamic_dims(self.start))),
            "made constants of the inputs that are no tensors": len(tensors) < len(leaves),
            "changed the dtype of an input": any(str(x.dtype).removeprefix("torch.") not in dtypes for x in tensors),
            "made its tensors contiguous": _layouts(self.program) != _layouts(self.start),
            "made its literals finite": _literals(self.program) != _literals(self.start),
        }
        made = [change for change, is_made in changes.items() if is_made]
        return f"for its variations, the import {', '.join(made)}" if made else ""


def _layouts(program: Program) -> set[str]:
    return {leaf.layout for leaf in program.leaves}


def _literals(program: Program) -> set[str]:
    return {repr(value) for step in program.steps for value in step.literals if type(value) is float}


def _is_example(given: Any) -> bool:
    return isinstance(given, Program | Recorded | fx.GraphModule | ExportedProgram) or _is_pair(given)


def _is_pair(given: Any) -> bool:
    is_two = isinstance(given, tuple | list) and len(given) == 2
    return is_two and isinstance(given[0], torch.nn.Module) and not _is_example(given[1])


def _listed(given: Any) -> list[Any]:
    given = load_object(given) if isinstance(given, str) else given
    given = given() if callable(given) and not isinstance(given, torch.nn.Module | ExportedProgram) else given
    if _is_example(given):
        return [given]
    if isinstance(given, tuple | list) and given:
        return [example for item in given for example in _listed(item)]
    raise UsageError(f"{_FORMS}; got {'an empty ' * isinstance(given, tuple | list)}{type(given).__name__}")


def _arguments(args: Any) -> tuple[Any, ...]:
    return tuple(args) if isinstance(args, tuple | list) else (args,)


def _imported(given: Any, settings: Settings) -> Program:
    if isinstance(given, Program):
        return given
    if _is_pair(given):
        return import_module(given[0], _arguments(given[1]), settings)[0]
    return import_outline(given, settings)


def _seeded_like(node: fx.Node, seed: int) -> Any:
    def like(fake: torch.Tensor) -> torch.Tensor:
        shape = tuple(size.node.hint if isinstance(size, torch.SymInt) else size for size in fake.shape)
        return tensor(shape, fake.dtype, seed, fill_for_use(node, str(fake.dtype)))

    value = node.meta["val"]
    return value.node.hint if isinstance(value, torch.SymInt) else pytree.tree_map_only(torch.Tensor, like, value)


def _with_seeded_inputs(gm: fx.GraphModule, program: Program | None) -> Example | None:
    placeholders = gm.graph.find_nodes(op="placeholder")
    if all("val" in node.meta for node in placeholders):
        try:
            leaves = [_seeded_like(node, seed) for seed, node in enumerate(placeholders)]
        except (TypeError, RuntimeError):  # a size that depends on data, or a dtype that can't be drawn
            return None
        nested = pytree.tree_unflatten(leaves, spec) if (spec := getattr(gm, "_in_spec", None)) else leaves
        is_pair = len(nested) == 2 and type(nested[0]) is tuple and type(nested[1]) is dict
        inputs = Inputs(*nested) if is_pair else Inputs(tuple(nested), {})
        return Example(gm, inputs, has_own_values=False, fakes=pytree.tree_leaves(fake_inputs(gm)))
    if program and len(guessed := program.example().args) == len(placeholders):
        return Example(gm, Inputs(guessed, {}), has_own_values=False)
    return None


def example_of(given: Any, program: Program | None) -> Example | None:
    if _is_pair(given):
        return Example(given[0], Inputs(_arguments(given[1]), {}))
    if isinstance(given, fx.GraphModule):
        return _with_seeded_inputs(given, program)
    if isinstance(given, ExportedProgram):
        net = unlifted(given)
        if given.example_inputs is None:
            seeded = _with_seeded_inputs(net, program)
            return seeded and replace(seeded, exported=given)
        return Example(net, Inputs(*given.example_inputs), exported=given, fakes=fake_inputs(net))
    return None


def _around(given: Any, label: str, settings: Settings) -> Around:
    if isinstance(given, Recorded):
        example, start = example_of(given.graph, given.program), given.program and narrowed(given.program, settings)
        return Around(f"a graph of {given.test}", example, given.program, start, given.trouble, is_asked_for=False)
    program = start = None
    trouble = ""
    try:
        program = start = _imported(given, settings)
    except ValueError as error:
        trouble = str(error)
    example = example_of(given, program)
    if example is None and program is None:
        raise UsageError(f"{label}: {trouble}")
    if example and example.is_dynamic and program and not settings.symbolic:
        with suppress(ValueError):
            program = _imported(given, replace(settings, symbolic=True))
    return Around(label, example, program, start and narrowed(start, settings), trouble)


def arounds(given: Any, settings: Settings) -> list[Around]:
    examples = [] if given is None else _listed(given)
    labels = [f"around{f', example {number + 1}' * (len(examples) > 1)}" for number in range(len(examples))]
    return [_around(example, label, settings) for example, label in zip(examples, labels)]
