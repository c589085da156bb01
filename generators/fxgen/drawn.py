"""What the strategies make of a program. Each value remembers its program, so that a failure can show it."""

from typing import Any

from fxgen.program import pasting, storage
from fxgen.program.pasting import Recipe
from fxgen.program.program import Program
from fxgen.program.records import Inputs


class _Pair(tuple[Any, Inputs]):
    origin: tuple[Program, Recipe]

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        pasting.show(printer, *self.origin)


class _Inputs(Inputs):
    origin: tuple[Program, Recipe] | None = None  # a changed copy has none

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        if self.origin:
            pasting.show(printer, *self.origin)
        else:
            printer.text(repr(self))

    def __repr__(self) -> str:
        return repr(Inputs(*self))


def _annotated(program: Program, device: str) -> Any:
    from fxgen.program.annotation import annotated  # fake tensors are slow to import

    return annotated(program, device)


_MAKERS = {"module": Program.module, "graph": Program.graph, "symbolic graph": _annotated}


def made(program: Program, recipe: Recipe) -> Any:
    if recipe.form == "program":
        return program
    value: _Inputs | _Pair
    if recipe.call:
        value = _Inputs(*recipe.call.inputs(program, recipe.device))
    else:
        value = _Pair((_MAKERS[recipe.form](program, recipe.device), program.example(recipe.device)))
    value.origin = program, recipe
    return value


def restore(text: str) -> Any:
    """The program, pair or inputs that Hypothesis printed as this call. Paste it into `@example`.

    A program is code, so restore only what you would run.
    """
    data, recipe = pasting.read(text)
    return made(storage.load(data), recipe)
