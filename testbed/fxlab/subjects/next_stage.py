"""A result may have the right values, and still break what comes after the pass. So a sample of results goes on."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any

import torch

from fxlab.hosts.base import NO_HOST, Host, host_of, overridden
from fxlab.irs.export import cheaper_decompositions
from fxlab.irs.ir import IR
from fxlab.judge.case import Case
from fxlab.judge.trial import Trial
from fxlab.judge.variant import Variant
from fxlab.oracles import layouts
from fxlab.oracles.exceptions import from_exception
from fxlab.oracles.mismatch import Check, Symptom
from fxlab.timing import timed

NAME = "next-stage"
_MOST_NOVEL = 4  # results that go on since they have operators that no earlier one had
_COST = 4000  # ms of captures for each of the others, which is about a tenth of the time


def exported_again(graph: Any, args: Any, kwargs: Any) -> None:
    torch.export.export(graph, tuple(args), kwargs).run_decompositions()


def stage_after(host: Host, ir: IR) -> Callable[..., Any] | None:
    """A compiler that hosts the pass goes on with its result by itself."""
    if ir.hosted or ir.screens or not host.goes_on:
        return None
    if stage := overridden(host.on(ir.name), "next_stage"):
        return stage
    return exported_again if host_of([], [ir.name]) is NO_HOST else None


def _refusal(stage: Callable[..., Any], variant: Variant) -> Exception | None:
    trial = variant.trial
    args, kwargs = trial.probes([trial.case.example])[0].inputs()
    args, kwargs = (args, kwargs) if trial.case.ir.keywords else ((*args, *kwargs.values()), {})
    given = (variant.module, args, kwargs) if stage is exported_again else (variant.target,)
    try:
        with timed("capture"), variant.runnable.restored(), cheaper_decompositions(), redirect_stdout(io.StringIO()):
            stage(*given)
    except Exception as error:
        return error
    return None


def refusal_of_the_untouched(subject: Any, case: Case) -> Exception | None:
    """A next stage that takes no graph at all would hide every failure."""
    errors: list[Exception | None] = [None]

    def examine(trial: Trial) -> None:
        if stage := stage_after(subject.host, case.ir):
            errors.append(_refusal(stage, Variant(trial, subject.pipeline_for(case)).untouched))

    subject.trial(case).run(examine)
    return errors[-1]


@dataclass
class NextStage:
    """Which results go on is decided so that a failure shows again while it is shrunk, and in a new process."""

    passed: set[frozenset[str]] = field(default_factory=set)  # the operators that the pass put into each
    suspect: set[frozenset[str]] = field(default_factory=set)

    def _is_due(self, variant: Variant, added: frozenset[str]) -> bool:
        case = variant.case
        if case.shrinking:
            return case.shrinking == NAME
        is_novel = added not in self.passed and len(self.passed) < _MOST_NOVEL
        period = min(max(int(_COST / case.ir.cost), 4), 1000)
        return is_novel or added in self.suspect or case.strict or case.explain or case.seed % period == period - 1

    def check(self, host: Host, variant: Variant) -> None:
        """As always, what fails without the pass is not its fault."""
        case, trial = variant.case, variant.trial
        found = trial.verdict.mismatch
        is_open = (
            NAME in case.oracles
            and not case.spoilt
            and (found is None or found.symptom.value >= Symptom.STALE_META.value)
        )
        if not (is_open and variant.changed and not variant.opaque and (stage := stage_after(host, case.ir))):
            return
        if not host.is_a_device:  # which plans its memory afresh
            for mismatch in layouts.check(variant):
                trial.note(mismatch)
        added = frozenset(
            name
            for change in variant.changes
            for name in {row.operator for row in change.after.rows} - {row.operator for row in change.before.rows}
        )
        if not self._is_due(variant, added):
            return
        if (error := _refusal(stage, variant)) is None:
            self.passed.update([added] * (not case.shrinking))
        elif _refusal(stage, variant.untouched) is None:
            self.suspect.add(added)
            what = "the result fails to export and decompose:" if stage is exported_again else "the next stage raises"
            trial.note(from_exception(NAME, Symptom.GRAPH_RAISES, what, error, Check()))


def source(host: Host, ir: IR, spell: Callable[[Any], str]) -> str:
    stage = stage_after(host, ir)
    arguments = "graph, args, kwargs" if ir.keywords else "graph, inputs, {}"
    return f"{spell(stage)}({arguments if stage is exported_again else 'gm'})"
