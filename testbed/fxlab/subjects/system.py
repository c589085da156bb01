"""What the five systems have in common as subjects."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from fxgen.toolkit import SMALL
from fxlab.irs.ir import IR
from fxlab.judge.case import Case
from fxlab.judge.coverage import Coverage, covering
from fxlab.judge.form import Form
from fxlab.judge.trial import Trial
from fxlab.judge.variant import Pipeline
from fxlab.judge.verdict import Verdict
from fxlab.subjects import hints
from fxlab.subjects.subject import Subject


def is_sampled(case: Case) -> bool:
    """Following a subject's lines doubles its time, so that is done on only some programs."""
    return not case.shrinking and len(case.program) <= SMALL and (case.seed < 8 or case.seed % 6 == 0)


class BuiltinPass(Subject):
    """Its own focus steers the search, so its lines are followed only for the report."""

    _is_followed = False

    def examine(self, trial: Trial) -> None:
        self._is_followed = is_sampled(trial.case)
        super().examine(trial)

    def pipeline_on(self, ir: IR, passes: int | None = None) -> Pipeline:
        pipeline = super().pipeline_on(ir, passes)
        return pipeline if self._is_followed else replace(pipeline, files=frozenset())


class System(Subject):
    """One function, which each kind calls in a way of its own."""

    @property
    def function(self) -> Any:
        return self.passes[0]

    @cached_property
    def forms(self) -> list[Form]:
        return []

    @cached_property
    def hints(self) -> hints.Hints:
        return hints.Hints() if self.focus else hints.scan(self.passes)

    @contextmanager
    def following(self, trial: Trial) -> Iterator[None]:
        """Notes the lines of the function that run."""
        coverage, files = Coverage(), self.watched.files if is_sampled(trial.case) else ()
        try:
            with covering(files, coverage):
                yield
        finally:
            coverage.record_in(trial.verdict)

    def judge(self, case: Case) -> Verdict:
        verdict = super().judge(case)
        # It runs much the same lines for every program, so those tell no cause from another.
        return replace(verdict, coverage=frozenset()) if verdict.failed else verdict
