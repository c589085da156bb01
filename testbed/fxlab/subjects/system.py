"""What propagators, tracers and trackers have in common as subjects."""

from functools import cached_property
from typing import Any

from fxlab.judge.form import Form
from fxlab.subjects import hints
from fxlab.subjects.subject import Subject


class System(Subject):
    """One function, which each kind calls in a way of its own."""

    takes_sketches, samples_lines = False, True

    @property
    def function(self) -> Any:
        return self.passes[0]

    @cached_property
    def forms(self) -> list[Form]:
        return []

    @cached_property
    def hints(self) -> hints.Hints:
        return hints.scan(self.passes)
