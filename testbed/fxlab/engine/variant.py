"""A program captured and put through some passes, ready to run."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from fxgen.program.calls import dynamic_dims
from fxlab.capture.admission import Admission
from fxlab.capture.fingerprint import fingerprint, rewritten
from fxlab.capture.routes import Captured, capture
from fxlab.engine.context import Trial
from fxlab.engine.coverage import covering
from fxlab.engine.harness import compiled
from fxlab.engine.outcome import FAILED, Stop
from fxlab.errors import UsageError
from fxlab.oracles.health import lint
from fxlab.oracles.mismatch import Mismatch
from fxlab.oracles.observation import Runnable
from fxlab.oracles.state import Slot, follow, slots
from fxlab.subjects.forms import Form, apply
from fxlab.subjects.subject import name_of
from fxlab.timing import timed


def graph_module(target: Any) -> fx.GraphModule | None:
    target = target.graph_module if isinstance(target, ExportedProgram) else target
    return target if isinstance(target, fx.GraphModule) else None


def recompiled(target: Any) -> Any:
    """Pass managers recompile after a pass, so a pass needn't."""
    holder = target.graph_module if isinstance(target, torch.export.ExportedProgram) else target
    for module in holder.modules() if isinstance(holder, torch.nn.Module) else ():
        if isinstance(module, torch.fx.GraphModule):
            module.recompile()
    return target


class Variant:
    """With no passes, it is the untouched graph that failures are checked against."""

    def __init__(self, trial: Trial, forms: Sequence[Form]) -> None:
        self.trial, self.forms = trial, forms
        # By the plan's passes, so that the untouched graph has the same form as the one it is held against.
        self.lifted = trial.plan.lifted
        self.changed = self.fired = False
        self.rewritten: tuple[str, ...] = ()
        self.coverage: set[int] = set()
        self.code_before = ""
        self.target: Any = None  # what the last pass gave
        self.inputs: Sequence[Any] | None = None
        self.fakes: list[Any] = []
        self.admission = Admission([])
        self.stop: BaseException | None = None

    def build(self) -> "Variant":
        self.runnable = self._compiled() if self.trial.ir == "dynamo" else self._captured()
        return self

    def _apply_one(self, form: Form, target: Any, inputs: Sequence[Any]) -> Any:
        trial, name = self.trial, name_of(form.fn) if len(self.forms) > 1 else "the pass"
        gm = graph_module(target)
        before = fingerprint(gm) if gm else None
        with trial.applying(name), covering(trial.plan.hints.files, self.coverage):
            target, claim = apply(form, target, inputs)
        result = graph_module(target)
        after = fingerprint(result) if result else None
        if before and after:
            self.rewritten += rewritten(before, after)
        changed = not (before and after) or before.code != after.code or before.weights != after.weights  # type: ignore[union-attr]
        self.changed |= changed
        self.fired |= changed or (result is gm and before.meta != after.meta)  # type: ignore[union-attr]
        if changed and "health" in trial.plan.oracles and (broken := lint(result)):
            raise Stop(FAILED, mismatch=broken)
        if changed and claim is False:
            message = f"{name} changed the graph, but reports that it didn't"
            raise Stop(FAILED, mismatch=Mismatch("modified", message, "assert modified is not False"))
        with trial.applying(f"after {name}, recompiling"):
            return recompiled(target) if changed else target

    def transform(self, target: Any, inputs: Sequence[Any]) -> Any:
        # A pass that runs random operators must do the same in its reproducer. Dynamo may call it in the middle of a
        # run, so the generator is put back.
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            for form in self.forms:
                target = self._apply_one(form, target, inputs)
        return target

    def _visit(self, captured: Captured, state: dict[str, Slot]) -> Any:
        """Runs the passes on a captured graph, and gives a module or callable."""
        trial = self.trial
        with trial.capturing():
            target = captured.graph if self.lifted else captured.gm
        if (precondition := trial.plan.subject._precondition) and self.forms:
            trial.inside_contract = bool(precondition(captured.gm))
        if trial.request.explain:
            self.code_before = str(graph_module(target).code)  # type: ignore[union-attr]
        # Running the graph on its example inputs, as ShapeProp does, is what they are for. Its writes are undone.
        written = trial.example.written & state.keys() if any(form.inputs for form in self.forms) else ()
        before = [state[path]._replace(initial=state[path].read().detach().clone()) for path in written]
        self.target = self.transform(target, captured.inputs)
        for slot in before:
            slot.restore()
        with trial.applying("unlifting the exported program") if self.forms else trial.capturing():
            return self.target.module() if isinstance(self.target, ExportedProgram) else self.target

    def _captured(self) -> Runnable:
        trial = self.trial
        assert trial.ir is not None
        with trial.capturing():
            captured = capture(trial.program, trial.ir, trial.device)
            holder = None if self.lifted else captured.gm
        self.fakes = captured.fake_inputs()
        self.admission = Admission(self.fakes)
        state = slots(captured.net, "net")
        state = follow(state, slots(holder, "captured")) if holder else state
        self.module = module = self._visit(captured, state)
        self.inputs = captured.inputs
        own = slots(module, "graph")
        call = module if captured.keywords else lambda *args, **kwargs: module(*args, *kwargs.values())
        return Runnable(call, follow(state, own), list(own.values()), compiled=not isinstance(module, torch.nn.Module))

    def _compiled(self) -> Runnable:
        trial = self.trial
        net = trial.program.module(trial.device)
        state = slots(net, "net")

        def backend(gm: fx.GraphModule, inputs: Sequence[Any]) -> Any:
            # Dynamo would wrap an exception in its own, so it is kept and raised again outside.
            try:
                with timed("testbed"):
                    self.module = self._visit(Captured(net, gm, inputs), state)
            except (Stop, UsageError) as stop:
                self.stop = self.stop or stop
                raise
            return self.module

        self.module = None
        runnable = Runnable(compiled(net, backend, dynamic_dims(trial.program)), state, compiled=True)
        example = trial.program.example(trial.device)
        with trial.capturing(), torch.no_grad():
            try:
                runnable.call(*example.args, **example.kwargs)
            except Exception:
                self.check_stopped()
                if self.module is None:
                    raise
        runnable.reset()
        return runnable

    def check_stopped(self) -> None:
        if self.stop is not None:
            raise self.stop
