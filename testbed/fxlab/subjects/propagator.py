"""A shape propagator: `function(gm, inputs)` records each node's `tensor_meta` or `val`, and changes nothing else."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, PendingUnbackedSymbolNotFound, ShapeEnv
from torch.fx.passes.fake_tensor_prop import FakeTensorProp
from torch.fx.passes.shape_prop import TensorMetadata
from torch.utils._pytree import tree_leaves

from fxgen import Program
from fxgen.toolkit import Call, Focus, call_source, draw_call, other_sizes
from fxlab.hosts.base import Host
from fxlab.irs.admission import Admission
from fxlab.irs.emitted import FX
from fxlab.irs.ir import IR, fake_inputs, unlifted
from fxlab.irs.sketch import Sketch
from fxlab.judge.case import Case, Role, Scheduled
from fxlab.judge.trial import Trial
from fxlab.judge.verdict import Status, Stop
from fxlab.oracles.exceptions import gist
from fxlab.oracles.interpreting import seed_generators
from fxlab.oracles.metadata import forget_metadata, nodes_of, recorded_inputs, records_in, snapshot, wrong_metadata
from fxlab.oracles.mismatch import Key, Mismatch, Symptom, rerun
from fxlab.oracles.observation import Runnable
from fxlab.oracles.sides import describe
from fxlab.oracles.state import identical, slots
from fxlab.scripts.script import Script
from fxlab.subjects.subject import by_position_only
from fxlab.subjects.system import System
from fxlab.timing import timed

_OTHER_SIZES, _OTHER_VALUES = 6, 3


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


def _is_symbolic(gm: fx.GraphModule) -> bool:
    leaves = tree_leaves(records_in(gm), lambda record: isinstance(record, TensorMetadata))
    return any(isinstance(size, torch.SymInt) for leaf in leaves for size in getattr(leaf, "shape", (leaf,)))


def _calls(trial: Trial, gm: fx.GraphModule, captured: Admission) -> Iterator[Scheduled]:
    """The example; and for symbolic metadata, other data and the other sizes that both it and the graph are for."""
    case, recorded, rng = trial.case, recorded_inputs(gm), random.Random(trial.case.seed)
    yield case.example
    if not _is_symbolic(gm):
        return
    if any(step.effects.data_dependent for step in case.program.steps):
        drawn = (draw_call(case.program, rng, smallest=None) for _ in range(1 if case.is_direct else _OTHER_VALUES))
        yield from (Scheduled(call._replace(regime="normal"), Role.VALUES) for call in drawn if call)

    def admits(call: Call) -> bool:
        return recorded.admits(inputs := trial.inputs(call)) and captured.admits(inputs)

    if recorded.shape_env and "sizes" in case.oracles:
        count = 1 if case.is_direct else _OTHER_SIZES
        yield from (Scheduled(call, Role.SIZES) for call in other_sizes(case.program, rng, count, admits=admits))


def _earlier_call(case: Case) -> Call | None:
    """Some graphs have been through the propagator before, at other sizes. It must leave nothing of that."""
    is_due = case.ir.name == FX.name and not case.is_direct and case.seed % 3 == 2
    return next(iter(other_sizes(case.program, random.Random(case.seed), 1)), None) if is_due else None


def forget_bindings(gm: fx.GraphModule) -> None:
    """They name symbols of the earlier run's ShapeEnv, and torch would look for those in the next one's."""
    for node in nodes_of(gm):
        node.meta.pop("unbacked_bindings", None)


def _limit_of_fake_tensors(error: BaseException | None) -> type | None:
    """The type of the exception, or of its cause, if it is one with which fake tensors give up."""
    kinds = GuardOnDataDependentSymNode | PendingUnbackedSymbolNotFound
    if error is None or isinstance(error, kinds):
        return None if error is None else type(error)
    return _limit_of_fake_tensors(error.__cause__)


def _fake_tensors_fail_too(trial: Trial, error: BaseException | None) -> bool:
    """Whether torch's own can't run the graph, for the reason that the propagator gave."""
    if (limit := _limit_of_fake_tensors(error)) is None:
        return False
    mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
    try:
        FakeTensorProp(trial.case.ir.capture(trial.case.program, trial.case.device).gm, mode).propagate(*trial.inputs())
    except Exception as own:
        return _limit_of_fake_tensors(own) is limit
    return False


class Propagator(System):
    role = "propagator"
    control_oracle, takes_sketches = "structure", True
    promised: tuple[str, ...] = ()  # the keys that it must write, beside `tensor_meta` or `val`
    # A fake kernel mostly goes wrong in its strides, given an operand that isn't contiguous.
    leaning = Focus(
        ("t", "transpose", "permute", "cat", "slice") * 2 + ("cond",), {"relations": 0.2}, symbolic=0.8, strength=0.3,
        openings=("computed_sizes", "computed_sizes", "data_size", "", ""),
    )  # fmt: skip

    def usual_irs(self, host: Host) -> Sequence[Any]:
        return ("fx", "aten", "export", "fx")

    def adapted(self, ir: IR) -> IR:
        return replace(ir, sketch=ir.sketch.without_symbols() if isinstance(ir.sketch, Sketch) else None)

    def prepare(self, program: Program) -> Program:
        return by_position_only(program)

    def spoil(self, gm: fx.GraphModule, sites: Sequence[str]) -> bool:
        """Makes one recorded size larger."""
        for node in reversed(list(gm.graph.nodes)):
            meta, value = node.meta.get("tensor_meta"), node.meta.get("val")
            if node.op != "output" and isinstance(meta, TensorMetadata) and meta.shape:
                node.meta["tensor_meta"] = meta._replace(shape=torch.Size((meta.shape[0] + 1, *meta.shape[1:])))
                return True
            if node.op != "output" and isinstance(value, torch.Tensor) and value.dim():
                node.meta["val"] = value.new_empty((value.shape[0] + 1, *value.shape[1:]))
                return True
        return False

    def _propagate(self, trial: Trial, gm: fx.GraphModule, inputs: list[Any]) -> None:
        try:
            with trial.applying("propagation"), self.following(trial):
                self.function(gm, inputs)
        except Stop as stop:
            if _fake_tensors_fail_too(trial, stop.__cause__):
                raise Stop(Status.SKIPPED, "torch's own fake tensors fail on a size that depends on data") from stop
            raise

    def examine(self, trial: Trial) -> None:
        case = trial.case
        with trial.capturing():
            captured = trial.capture(lifted=False)
            gm = captured.gm
        admission, state = Admission(fake_inputs(captured.graph)), Runnable(gm, slots(gm, "gm"))
        forget_metadata(gm)
        with _real_run(state), torch.no_grad(), state.restored():
            gm(*trial.inputs())
        if earlier := _earlier_call(case):
            with state.restored():
                self._propagate(trial, gm, trial.inputs(earlier))
            forget_bindings(gm)
        # The real run has this seed too, and a draw can decide a data-dependent size.
        seed_generators(0)
        before = snapshot(gm, inputs := trial.inputs())
        self._propagate(trial, gm, inputs)
        trial.verdict.fired = bool(records_in(gm))
        trial.verdict.spoilt = case.spoilt and self.spoil(gm, ())
        changed = first_change(before, snapshot(gm, inputs))
        self._compare(trial, gm, state, admission)
        if changed and "state" in case.oracles:
            trial.note(_side_effect(changed))

    def _compare(self, trial: Trial, gm: fx.GraphModule, state: Runnable, admission: Admission) -> None:
        for scheduled in _calls(trial, gm, admission):
            try:
                with _real_run(state):
                    wrong = wrong_metadata(gm, trial.inputs(scheduled.call), self.promised)
            except Stop:
                if scheduled.role == Role.EXAMPLE:
                    raise
                continue
            if wrong:
                symptom = Symptom.VAGUE_META if wrong.field == "unknown size" else Symptom.METADATA
                check, origin = (
                    rerun(wrong_metadata, "gm", "inputs", str(self.promised)),
                    f"{wrong.field} of {wrong.operator}",
                )
                trial.note(Mismatch("metadata", symptom, str(wrong), check, origin=origin, details=wrong), [scheduled])
                if symptom is Symptom.METADATA:
                    return

    def script(self, script: Script) -> list[str]:
        case, check, spell = script.case, script.mismatch.check, script.spell
        lines = [*script.capture(), f"{spell(forget_metadata)}(gm := {spell(unlifted)}(gm))"]
        if earlier := _earlier_call(case):
            lines += [f"earlier, _ = {call_source(case.program, earlier, case.device)}"]
            lines += [f"{spell(self.function)}(gm, list(earlier))", f"{spell(forget_bindings)}(gm)", *script.restore()]
        lines += ["torch.manual_seed(0)", check.before, f"{spell(self.function)}(gm, inputs)"]
        for call, _ in script.verdict.calls:
            lines += [f"inputs, _ = {call_source(case.program, call, case.device)}", *script.restore()]
        return [*lines, check.source]
