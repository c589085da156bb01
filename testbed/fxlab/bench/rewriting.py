"""A pass on one program, called by the code that calls it in a check."""

import copy
import gc
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from fxlab.bench import cases
from fxlab.bench.errors import Unavailable, WrongResult
from fxlab.judge.applying import WrongForm, apply
from fxlab.judge.case import Case
from fxlab.judge.outcomes import graph_module
from fxlab.judge.passes import ThreeRuns
from fxlab.judge.trial import Trial, quiet
from fxlab.judge.variant import Pipeline, Variant
from fxlab.judge.verdict import Status, Stop, Verdict
from fxlab.oracles.observation import uneven_loss
from fxlab.subjects.subject import Subject


class _OnTheExample(ThreeRuns):
    def needs_every_call(self) -> bool:
        return False


class _Counting(Variant):
    """Notes the size of each graph before and after, since a host goes on to edit it."""

    sizes: tuple[int, int] = (0, 0)

    def transform(self, target: Any, inputs: Sequence[Any]) -> Any:
        before = _size(target)
        target = super().transform(target, inputs)
        self.sizes = self.sizes[0] + before, self.sizes[1] + _size(target)
        return target


class _Intercepting(Variant):
    """Hands the graph to `meet` where the passes would get it, and goes no further."""

    def __init__(self, trial: Trial, pipeline: Pipeline, meet: Callable[[Any, Sequence[Any]], None]) -> None:
        super().__init__(trial, pipeline)
        self.meet = meet

    def transform(self, target: Any, inputs: Sequence[Any]) -> Any:
        with self.hosting.as_the_host_calls(), self.trial.applying():
            self.meet(target, inputs)
        raise Stop(Status.PASSED)


def _quietly(measure: Callable[[], None]) -> None:
    with quiet(), warnings.catch_warnings(action="ignore"):
        measure()


def _size(target: Any) -> int:
    return 0 if (gm := graph_module(target)) is None else len(gm.graph.nodes)


def _raise_unless_passed(verdict: Verdict) -> None:
    if verdict.mismatch and verdict.failed:
        raise WrongResult(f"{verdict.mismatch.kind}: {verdict.mismatch.message}")
    if verdict.status is Status.CAPTURE:
        raise Unavailable(f"capture failed, through no fault of the pass: {verdict.reason}")
    if verdict.status in (Status.SKIPPED, Status.OUTSIDE):
        raise Unavailable(verdict.reason or "it fails, outside its contract")


class Rewriting:
    def __init__(self, subject: Subject, case: Case) -> None:
        self.subject, self.case = subject, case
        self._examine()

    def _examine(self) -> None:
        trial = self.subject.trial(self.case)
        self.variant = _Counting(trial, self.subject.pipeline_for(self.case))
        try:
            self.verdict = trial.run(self._judge)
            self.sizes = self.variant.sizes  # a host that compiles again would add to them
        except WrongForm:  # the form has been corrected
            self._examine()

    def _judge(self, trial: Trial) -> None:
        _build(self.variant)
        _OnTheExample(trial, self.variant).run()

    def note(self) -> str:
        """What the pass did. Raises if its time would mean nothing."""
        _raise_unless_passed(self.verdict)
        variant, (before, after) = self.variant, self.sizes
        if variant.fired and after:
            effect = f" became {after:,}"
        elif variant.opaque or variant.fired:
            effect = ", compiled to a function"
        else:
            effect = ", unchanged" if before == after else f", unchanged but for clean-up that left {after:,}"
        unjudged = "; rounding decides its results, so they weren't judged" * (self.verdict.status is Status.UNSTABLE)
        return f"{before:,} nodes{effect}{unjudged}"

    def _intercept(self, meet: Callable[[Any, Sequence[Any]], None]) -> None:
        trial = self.subject.trial(self.case)
        _raise_unless_passed(trial.run(lambda _: _build(_Intercepting(trial, self.variant.pipeline, meet))))

    @cached_property
    def _captured(self) -> tuple[Any, list[Any]]:
        kept: list[tuple[Any, list[Any]]] = []
        self._intercept(lambda target, inputs: kept.append((target, list(inputs))))
        return kept[0]

    def pass_trial(self) -> cases.TimedRound:
        """One call of the passes, on a graph that nothing has touched."""
        given: list[Any] = []

        def run() -> Any:
            target, inputs = given
            for form in self.subject.forms:
                target = apply(form, target, inputs).target
            return target

        def in_the_host(measure: Callable[[], None]) -> None:
            def meet(target: Any, inputs: Sequence[Any]) -> None:
                given[:] = target, inputs
                gc.collect()
                measure()

            self._intercept(meet)

        trial = cases.TimedRound(run, lambda _: self.note(), _quietly)
        if self.case.ir.hosted:
            return replace(trial, staged=in_the_host)
        # Copying an exported graph sets off a deprecation inside torch that nobody else can act on.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            given[:] = copy.deepcopy(self._captured)
        return trial

    @cached_property
    def untouched(self) -> Variant:
        built: list[Variant] = []
        trial = Trial(self.case)
        _raise_unless_passed(trial.run(lambda _: built.append(self.variant.untouched)))
        return built[0]

    def graph_trial(self, variant: Variant) -> cases.TimedRound:
        """One call of the variant's graph. If the pass has a hand in the gradients, they are computed too."""
        runnable, trains = variant.runnable, "gradients" in self.case.ir.also
        runnable.reset()
        args, kwargs = self.case.program.example(self.case.device)
        if trains:  # a clone, unlike a leaf, may be written to
            args = tuple(x.requires_grad_().clone() if x.is_floating_point() else x for x in args)

        def run() -> None:
            with torch.set_grad_enabled(trains):
                outputs = runnable.call(*args, **kwargs)
                if trains:
                    uneven_loss(tree_leaves(outputs)).backward()

        return cases.TimedRound(run, lambda _: self.note() if variant is self.variant else None, _quietly)


def _build(variant: Variant) -> None:
    try:
        variant.build()
    except Stop as stop:
        if isinstance(stop.__cause__, WrongForm):
            raise stop.__cause__ from None
        raise
