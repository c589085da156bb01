"""A family of Inductor's own passes. The host runs without them, so that the baseline has none of their defects."""

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from fxlab.judge.case import Case
from fxlab.judge.verdict import Verdict
from fxlab.scripts.script import Script
from fxlab.subjects.hints import Hints, scan
from fxlab.subjects.subject import Subject


class InductorFamily(Subject):
    has_patterns = True

    def __init__(self, passes: Any, *, module: str, off: tuple[str, ...] = (), **contract: Any) -> None:
        """`module` has the family's code. `off` names the stages at which Inductor would run the family by itself."""
        super().__init__(passes, **contract)
        self.module, self.off = module, off

    @cached_property
    def hints(self) -> Hints:
        """An adapter only names the module. Its branches are what the search has to reach."""
        found = scan(self.passes)
        found.files.add(str(Path(torch.__file__).parent / "_inductor" / "fx_passes" / f"{self.module}.py"))
        return found

    def _without_the_family(self, case: Case) -> Case:
        return replace(case, ir=replace(case.ir, route=partial(case.ir.route, off=self.off)))

    def judge(self, case: Case) -> Verdict:
        return super().judge(self._without_the_family(case))

    def script(self, script: Script) -> list[str]:
        script.case = self._without_the_family(script.case)
        return super().script(script)
