"""A family of Inductor's own passes. The host runs without them, so that the baseline has none of their defects."""

from dataclasses import replace
from functools import partial
from typing import Any

from fxlab.judge.case import Case
from fxlab.judge.verdict import Verdict
from fxlab.scripts.script import Script
from fxlab.subjects.subject import Subject


class InductorFamily(Subject):
    def __init__(self, passes: Any, *, off: tuple[str, ...] = (), **contract: Any) -> None:
        """`off` names the stages at which Inductor would run the family by itself."""
        super().__init__(passes, **contract)
        self.off = off

    def _without_the_family(self, case: Case) -> Case:
        return replace(case, ir=replace(case.ir, route=partial(case.ir.route, off=self.off)))

    def judge(self, case: Case) -> Verdict:
        return super().judge(self._without_the_family(case))

    def script(self, script: Script) -> list[str]:
        script.case = self._without_the_family(script.case)
        return super().script(script)
