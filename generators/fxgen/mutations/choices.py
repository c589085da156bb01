"""The other options that a step's rule offers. The rule refits the operands, as a change of `groups` needs."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fxgen.calls.written import by_rule
from fxgen.mutations.edit import Edit, EditSite, with_copies
from fxgen.mutations.rebuilding import Rebuilder
from fxgen.mutations.surgery import with_steps
from fxgen.program.program import Program
from fxgen.program.records import Step


class _OptionRecorder(Rebuilder):
    options: dict[int, dict[str, Sequence[Any]]]  # by the identity of a step, and a choice's name

    def redo(self, step: Step) -> None:
        """A remembered replay would ask for no choice."""
        if id(step) in self.options:
            self.replay(step)
        else:
            super().redo(step)

    def choose(self, name: str, options: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        self.options.get(id(self.hint), {})[name] = options
        return super().choose(name, options, *args, **kwargs)


def _with_choice(name: str, value: Any, step: Step) -> Step:
    return replace(step, choices=by_rule(step).choices | {name: value})


def edits(program: Program, site: EditSite) -> Iterator[Edit]:
    plain = replace(program, steps=tuple(map(by_rule, program.steps[: max(site.positions, default=-1) + 1])))
    b = _OptionRecorder(plain, site.settings, random.Random(0))
    b.options = {id(step): {} for _, step in site.steps(plain)}
    b.rebuilt(keep_new=False)
    for position, step in site.steps(plain):
        groups = with_copies(program, position)
        for name, options in b.options[id(step)].items():
            for value in {repr(value): value for value in options if not step.choices.has(name, value)}.values():
                change = partial(_with_choice, name, value)
                yield from (Edit((step.op, name), value, partial(with_steps, each, change)) for each in groups)
