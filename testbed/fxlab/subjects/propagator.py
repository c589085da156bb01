"""A shape propagator: `function(gm, inputs)` records each node's `tensor_meta`, and changes nothing else."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import fx

from fxgen import Program
from fxgen.program.rendering import call_source
from fxlab.irs.admission import Admission
from fxlab.irs.ir import fake_inputs, unlifted
from fxlab.judge.case import Role, Scheduled
from fxlab.judge.schedule import other_sizes
from fxlab.judge.trial import Trial
from fxlab.judge.verdict import Status, Stop
from fxlab.oracles.exceptions import gist
from fxlab.oracles.interpreting import seed_generators
from fxlab.oracles.metadata import forget_metadata, recorded_inputs, snapshot, wrong_metadata
from fxlab.oracles.mismatch import Key, Mismatch, Symptom, rerun
from fxlab.oracles.observation import Runnable
from fxlab.oracles.sides import describe
from fxlab.oracles.state import identical, slots
from fxlab.scripts.script import Script
from fxlab.subjects.subject import by_position_only
from fxlab.subjects.system import System
from fxlab.timing import timed


def first_change(before: dict[Any, torch.Tensor], after: dict[Any, torch.Tensor]) -> Any:
    return next((key for key, value in before.items() if not identical(value, after.get(key, value))), None)


def _side_effect(changed: Key) -> Mismatch:
    message = f"propagation changes {'the random state' if changed[0] == 'random' else describe(changed)}"
    noted = "before = snapshot(gm, inputs)"
    check = rerun(first_change, "before", "snapshot(gm, inputs)", before=noted, uses=(snapshot,))
    check = check._replace(source=check.source.replace("not problem, problem", f"not problem, {message!r}"))
    return Mismatch("state", Symptom.SIDE_EFFECT, message, check, (changed,))


@contextmanager
def _real_run(state: Runnable) -> Iterator[None]:
    state.reset()
    for slot in state.state.values():
        # A written buffer can take on autograd history, which a reset can't remove from a view.
        if slot.original.grad_fn is not None:
            setattr(slot.owner, slot.name, slot.original.detach())
    try:
        with timed("runs"):
            yield
    except Exception as error:
        raise Stop(Status.CAPTURE, f"the untouched graph raises {gist(error)}") from error


def _calls(trial: Trial, gm: fx.GraphModule, captured: Admission) -> Iterator[Scheduled]:
    """The example, and the other sizes that both the graph and its new metadata are for."""
    case, recorded = trial.case, recorded_inputs(gm)
    yield case.example
    if recorded.shape_env and "sizes" in case.oracles:
        for call in other_sizes(case.program, random.Random(case.seed), 6):
            if recorded.admits(inputs := trial.inputs(call)) and captured.admits(inputs):
                yield Scheduled(call, Role.SIZES)


class Propagator(System):
    role = "propagator"

    def prepare(self, program: Program) -> Program:
        return by_position_only(program)

    def examine(self, trial: Trial) -> None:
        case = trial.case
        with trial.capturing():
            captured = case.ir.capture(case.program, case.device)
            gm = captured.gm
        admission, state = Admission(fake_inputs(captured.graph)), Runnable(gm, slots(gm, "gm"))
        forget_metadata(gm)
        with _real_run(state), torch.no_grad(), state.restored():
            gm(*trial.inputs())
        # The real run has this seed too, and a draw can decide a data-dependent size.
        seed_generators(0)
        before = snapshot(gm, inputs := trial.inputs())
        with trial.applying("propagation"):
            self.function(gm, inputs)
        trial.verdict.fired = any("tensor_meta" in node.meta for node in gm.graph.nodes)
        changed = first_change(before, snapshot(gm, inputs))
        self._compare(trial, gm, state, admission)
        if changed and "state" in case.oracles:
            trial.note(_side_effect(changed))

    def _compare(self, trial: Trial, gm: fx.GraphModule, state: Runnable, admission: Admission) -> None:
        for scheduled in _calls(trial, gm, admission):
            try:
                with _real_run(state):
                    wrong = wrong_metadata(gm, trial.inputs(scheduled.call))
            except Stop:
                if scheduled.role == Role.EXAMPLE:
                    raise
                continue
            if wrong:
                check, origin = rerun(wrong_metadata, "gm", "inputs"), f"{wrong.field} of {wrong.operator}"
                mismatch = Mismatch("metadata", Symptom.METADATA, str(wrong), check, origin=origin, details=wrong)
                return trial.note(mismatch, [scheduled])
        return None

    def script(self, script: Script) -> list[str]:
        case, check, spell = script.case, script.mismatch.check, script.spell
        lines = [*script.capture(), f"{spell(forget_metadata)}(gm := {spell(unlifted)}(gm))", "torch.manual_seed(0)"]
        lines += [check.before, f"{spell(self.function)}(gm, inputs)"]
        for call, _ in script.verdict.calls:
            lines += [f"inputs, _ = {call_source(case.program, call, case.device)}", *script.restore()]
        return [*lines, check.source]
