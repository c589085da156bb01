"""A user's module, or a graph as a pass is given it, as a Program that can be varied and shrunk like any other."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from operator import attrgetter
from typing import Any

import torch
from torch import fx, nn

from fxgen.calls.written import filled_in
from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.grow.settings import Settings
from fxgen.importing.guessing import guessed
from fxgen.importing.outline import REGION, Outline, Wildcard, layer_code, outline_of
from fxgen.importing.rules import with_calls_of
from fxgen.importing.translation import MOST_ELEMENTS, Stuck, apply_call, at_fixed_sizes, empty_builder, translated
from fxgen.program import scopes
from fxgen.program.choices import StepKind
from fxgen.program.program import Program
from fxgen.program.sizes import concrete, is_static

__all__ = ["empty_builder", "outline_of"]

_ROOM_TO_GROW = 4  # a variation may have tensors this many times as large as the example's largest


class _Tracer(fx.Tracer):
    proxy_buffer_attributes = True

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return layer_code(module) is not None

    def create_node(self, *args: Any, **kwargs: Any) -> fx.Node:
        """A symbolic trace runs a `with` statement, and leaves no node for it."""
        regions = {scopes.NO_GRAD: not torch.is_grad_enabled(), scopes.AUTOCAST: torch.is_autocast_enabled("cpu")}
        node = super().create_node(*args, **kwargs)
        node.meta[REGION] = ".".join(region for region, is_on in regions.items() if is_on)
        return node


def apply_code(b: Builder, name: str, code: str, operands: Sequence[Value]) -> list[Value]:
    """Adds a call such as `torch.add(<v0>, 1)`, where `<v0>` is the first operand."""
    return apply_call(b, name, filled_in(re.sub(r"<v(\d+)>", r"$\1", code), tuple(x.id for x in operands)))


def imported_overloads(program: Program) -> list[Any]:
    """ATen's functional overloads in the imported graph. A capture that decomposed them would lose its pattern."""
    calls = [step.operation for step in program.steps if step.kind is StepKind.IMPORTED]
    names = sorted({call.target for call in calls if call.target.startswith("torch.ops.aten.")})
    found = [attrgetter(name.removeprefix("torch."))(torch) for name in names]
    return [op for op in found if isinstance(op, torch._ops.OpOverload) and not (op.is_view or op._schema.is_mutable)]


def _largest_tensor(program: Program) -> int:
    shapes = (concrete(kind.shape or (), dict(program.bindings)) for kind in program.types().values())
    return max(math.prod(size for size in shape if is_static(size) and size) for shape in shapes)


def suited_to(settings: Settings, programs: Iterable[Program]) -> Settings:
    """Settings under which imported programs can be varied: with their calls, and with room for their sizes."""
    if not (programs := list(programs)):
        return settings
    largest = max(map(_largest_tensor, programs))
    return replace(
        with_calls_of(settings, programs),
        max_ops=settings.max_ops + max(map(len, programs)),
        max_elements=max(settings.max_elements, min(_ROOM_TO_GROW * largest, MOST_ELEMENTS)),
    )


def _program_of(outline: Outline, settings: Settings, seed: int) -> Program:
    if any(isinstance(value, Wildcard) for value in outline.held.values()):
        return guessed(outline, settings, seed)
    if outline.bindings and settings.symbolic:
        with suppress(Stuck):  # a size of some result isn't linear in them
            return translated(outline, settings, {})
    return translated(at_fixed_sizes(outline), settings, {})


def import_outline(graph: Any, settings: Settings, seed: int = 0) -> Program:
    """A graph or its outline as a program with seeded weights. `seed` decides its wildcards. Raises ValueError."""
    try:
        program = _program_of(graph if isinstance(graph, Outline) else outline_of(graph), settings, seed)
    except Misfit as misfit:
        raise ValueError(str(misfit)) from misfit
    if not program.steps:
        raise ValueError("it has no operators")
    return program


@torch.enable_grad()
@torch.autocast("cpu", enabled=False)
def _traced(module: nn.Module, args: Sequence[Any]) -> Outline:
    return outline_of(fx.GraphModule(module, _Tracer().trace(module)), args)


def _exported(module: nn.Module, args: Sequence[Any]) -> Outline:
    return outline_of(torch.export.export(module, deepcopy(tuple(args))), torch.utils._pytree.tree_leaves(args))


def import_module(module: nn.Module, args: Sequence[Any], settings: Settings) -> tuple[Program, Settings]:
    """The module as a program with seeded weights, and settings that are suited to it. May raise ValueError."""
    reasons = []
    for name, route in {"symbolic tracing": _traced, "export": _exported}.items():
        try:
            program = import_outline(replace(route(deepcopy(module), args), training=module.training), settings)
        except Exception as error:
            if getattr(error.__cause__, "too_large", False):
                raise ValueError(f"in {type(module).__name__}, {error}. Use a smaller example.") from None
            reasons.append(f"{name}: {(str(error) or type(error).__name__).splitlines()[0]}")
        else:
            return program, suited_to(settings, [program])
    raise ValueError(f"can't turn {type(module).__name__} into a program ({'; '.join(reasons)})")
