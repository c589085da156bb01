"""A program captured and put through some passes, ready to run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from unittest import mock

import torch

from fxlab.errors import UsageError
from fxlab.irs.admission import Admission
from fxlab.irs.ir import Captured, bound, fake_inputs, unlifted
from fxlab.irs.lazy_code import code_on_demand
from fxlab.judge.applying import apply
from fxlab.judge.coverage import Coverage, covering
from fxlab.judge.direct import TrialHistory, doubt
from fxlab.judge.fingerprint import Fingerprint
from fxlab.judge.firing import Change, Purpose
from fxlab.judge.form import Form
from fxlab.judge.hosting import Hosting
from fxlab.judge.kernels import require_kernels
from fxlab.judge.outcomes import graph_module, recompiled
from fxlab.judge.spoiling import sites_of_rewrite, spoilt
from fxlab.judge.trial import Trial
from fxlab.judge.verdict import Status, Stop, failure
from fxlab.naming import name_of
from fxlab.oracles.health import lint, unverified
from fxlab.oracles.interpreting import generators_put_back, seed_generators
from fxlab.oracles.metadata import records_in
from fxlab.oracles.mismatch import Mismatch, Symptom
from fxlab.oracles.observation import Runnable
from fxlab.oracles.state import TensorAttribute, follow, identical, tensors

_MOST_KINDS = {True: 4, False: 40}  # by whether the pass works in place. One with more takes any operator


@dataclass(frozen=True)
class Pipeline:
    """Passes to run in order, and what is known of them."""

    forms: Sequence[Form]
    lifted: bool
    files: frozenset[str] | None = frozenset()  # their own source. None if this run isn't to be watched
    purpose: Purpose = field(default_factory=Purpose)
    precondition: Callable[[Any], bool] | None = None
    setup: Sequence[Form] = ()  # they run first, as a part of the capture
    is_strict: bool = True  # they must report their changes, and return only programs that pass the verifier
    owns_aot_autograd: bool = False  # they are PyTorch's own backend, and answer for it
    spoil: Callable[[Any, Sequence[str]], bool] | None = None  # for a positive control
    judged: TrialHistory = field(default_factory=TrialHistory)


def _weights_of(target: Any) -> set[str]:
    specs = target.graph_signature.input_specs if isinstance(target, torch.export.ExportedProgram) else ()
    return {spec.arg.name for spec in specs if spec.target is not None}


def _slots(module: Any, variable: str, earlier: dict[str, TensorAttribute]) -> dict[str, TensorAttribute]:
    """A weight that is still as it was needs no second copy, which a large model has no room for."""
    copies, found = {id(slot.original): slot.initial for slot in earlier.values()}, {}
    for path, owner, name, value in tensors(module):
        initial = copies.get(id(value))
        initial = initial if initial is not None and identical(initial, value) else value.detach().clone()
        found[path] = TensorAttribute(owner, name, value, initial, path, variable)
    return found


@contextmanager
def _seeded() -> Iterator[None]:
    """A pass that draws must do the same in its reproducer. A host may call it in the middle of a run."""
    with generators_put_back():
        seed_generators(0)
        yield


class Variant:
    """With no passes, it is the untouched graph that failures are checked against."""

    def __init__(self, trial: Trial, pipeline: Pipeline) -> None:
        self.trial, self.case, self.pipeline = trial, trial.case, pipeline
        self.changed = self.touched = self.fired = self.opaque = False
        self.changes: list[Change] = []  # one for each run of a pass
        self.given: tuple[Fingerprint, set[str]] | None = None  # the first pass's graph, and its weights' placeholders
        self.given_metadata: list[Any] = []
        self.coverage = Coverage()
        self.code_before = ""
        self.target: Any = None  # what the last pass gave
        self.module: Any = None
        self.fakes: list[Any] = []
        self.admission = Admission([])
        self.hosting = Hosting(self)

    def build(self) -> "Variant":
        runnable = self.hosting.runnable() if self.case.ir.hosted else self._captured()
        self.runnable = replace(runnable, finite=self.case.finite, tolerance=self.case.tolerance)
        return self

    @cached_property
    def untouched(self) -> "Variant":
        return Variant(self.trial, Pipeline((), self.pipeline.lifted, setup=self.pipeline.setup)).build()

    @cached_property
    def baseline(self) -> Runnable:
        """The same pipeline without the passes. For a backend that calls AOTAutograd, that is part of the pipeline."""
        if self.hosting.builds_on_aot_autograd:
            return Variant(self.trial, Pipeline((), False)).hosting.through_aot_autograd()
        return self.untouched.runnable

    @property
    def rewritten(self) -> set[str]:
        return {name for change in self.changes for name in change.rewritten}

    @property
    def noted(self) -> set[str]:
        return {name for change in self.changes for name in change.noted}

    @property
    def dropped(self) -> set[str]:
        return {name for change in self.changes for name in change.dropped}

    def example_inputs(self) -> list[Any] | None:
        # A host drops, adds and reorders placeholders.
        return None if self.case.ir.hosted else self.trial.inputs()

    def other_sizes(self) -> Iterator[tuple[list[Any], str]]:
        return ((self.trial.inputs(call), f"flat_inputs({source})") for call, source in self.trial.other_sizes())

    def run_again(self) -> Any:
        return Variant(self.trial, self.pipeline).transform(self.target, self.trial.inputs())

    def _has_fired(self, change: Change, purpose: Purpose) -> bool:
        """Only a watched run tells a rewrite from what a retrace does by itself, so each kind of change gets one."""
        history, kind = self.pipeline.judged, frozenset(change.rewritten)
        if not change.fired(replace(purpose, editing_lines=frozenset()), frozenset()):
            return False
        if self.case.is_followed:
            history.fires[kind] = change.fired(purpose, self.coverage.lines)
        known = history.would_fire(kind)
        if known is None and self.case.is_direct and len(history.fires) < _MOST_KINDS[change.is_in_place]:
            raise doubt()
        return known is not False

    def _apply(self, form: Form, target: Any, inputs: Sequence[Any]) -> Any:
        trial, pipeline = self.trial, self.pipeline
        name = name_of(form.fn) if len(pipeline.forms) > 1 else "the pass"
        if (given := graph_module(target)) is None:
            raise UsageError(f"{name} follows a pass that returns a callable; only the last of a list may")
        before = Fingerprint(given, target)
        self.given_metadata = self.given_metadata if self.given else records_in(given)
        self.given = self.given or (before, _weights_of(target))
        files = pipeline.files if self.case.is_followed else None
        following = nullcontext() if files is None else covering(files, self.coverage, given.graph)
        with self.hosting.as_the_host_calls(), trial.applying(name), following:
            target, claim, returned_program = apply(form, target, inputs)
        result = graph_module(target)
        # A backend may edit the graph that it is given, and then hide it in a function.
        change = Change(before, Fingerprint(result or given, target))
        self.changes.append(change)
        changed = change.changed
        self.fired |= self._has_fired(change, pipeline.purpose if result else Purpose())
        self.opaque |= result is None
        self.changed |= changed or result is not given
        self.touched |= self.changed or change.touched
        if changed and "health" in self.case.oracles and (broken := lint(result)):
            raise failure(broken)
        must_verify = changed and returned_program and pipeline.is_strict and "health" in self.case.oracles
        if must_verify and not self.case.is_direct and (invalid := unverified(target)):
            trial.note(invalid)
        if changed and claim is False and pipeline.is_strict:
            message = f"{name} changed the graph, but reports that it didn't"
            trial.note(Mismatch("modified", Symptom.DENIES_CHANGE, message))
        with trial.applying(f"after {name}, recompiling"):
            return recompiled(target) if changed else target

    def transform(self, target: Any, inputs: Sequence[Any]) -> Any:
        with _seeded():
            for form in self.pipeline.forms:
                target = self._apply(form, target, inputs)
        return target

    def visit(self, captured: Captured, state: dict[str, TensorAttribute]) -> Any:
        """Runs the passes on a captured graph, and gives a module or callable."""
        trial, pipeline = self.trial, self.pipeline
        with trial.capturing():
            target = captured.graph if pipeline.lifted else captured.gm
            with _seeded() if pipeline.setup else nullcontext(), self.hosting.as_the_host_calls():
                for form in pipeline.setup:
                    target = recompiled(apply(form, target, captured.inputs).target)
        if pipeline.precondition:
            gm = unlifted(target) if pipeline.setup else captured.gm
            # A captured module says that it is training, whatever the mode of the one that it came from.
            with mock.patch.object(gm, "training", captured.net.training):
                trial.verdict.outside_precondition |= not pipeline.precondition(gm)
        if self.case.explain:
            self.code_before = str(graph_module(target).code)  # type: ignore[union-attr]
        # Running the graph on its example inputs, as ShapeProp does, is what they are for. Its writes are undone.
        written = trial.example.written & state.keys() if any(form.inputs for form in pipeline.forms) else ()
        before = [state[path]._replace(initial=state[path].read().detach().clone()) for path in written]
        screening, earlier = self.case.ir.screens and pipeline.lifted, len(self.changes)
        with code_on_demand() if screening else nullcontext():
            self.target = self.transform(target, captured.inputs)
        for slot in before:
            slot.restore()
        if screening and pipeline.forms and not (self.fired or self.opaque):
            # Unlifting and running a graph that wasn't rewritten would cost more than all the rest.
            raise Stop(Status.PASSED)
        if self.changed and (result := graph_module(self.target)):
            require_kernels(result, self.case.device)
        unlifting = trial.applying("unlifting the exported program") if pipeline.forms else trial.capturing()
        with unlifting, code_on_demand() if screening else nullcontext():
            self.module = bound(self.target) if self.case.is_direct else unlifted(self.target)
        if pipeline.spoil:
            self._spoil(pipeline.spoil, self.changes[earlier:])
        return self.module

    def _spoil(self, spoil: Callable[[Any, Sequence[str]], bool], changes: Sequence[Change]) -> None:
        module, sites = self.module, [name for each in changes if each.changed for name in sites_of_rewrite(each)]
        if not isinstance(module, torch.fx.GraphModule):
            self.module, self.trial.verdict.spoilt = lambda *args, **kwargs: spoilt(module(*args, **kwargs)), True
        # On a GPU, a wrong value in the middle of a graph may end in a device-side assert.
        elif spoil(module, sites if self.case.device == "cpu" else ()):
            module.recompile()
            self.changed = self.trial.verdict.spoilt = True

    def _captured(self) -> Runnable:
        case = self.case
        with self.trial.capturing():
            captured = self.trial.capture(self.pipeline.lifted)
            holder = None if self.pipeline.lifted else captured.gm
        self.fakes = fake_inputs(captured.graph)
        self.admission = Admission(self.fakes)
        held = (lambda *_: {}) if case.is_direct and not case.has_state else _slots
        state = held(captured.net, "net", {})
        state = follow(state, held(holder, "captured", state)) if holder else state
        module = self.visit(captured, state)
        own = held(module, "graph", state)
        call = module if case.ir.keywords else lambda *args, **kwargs: module(*args, *kwargs.values())
        runnable = Runnable(call, follow(state, own), list(own.values()))
        return runnable if isinstance(module, torch.nn.Module) or not self.opaque else replace(runnable, watch=None)
