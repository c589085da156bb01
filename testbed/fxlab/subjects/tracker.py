"""A module tracker: `function()` gives a context manager with `parents` and `is_bw`."""

from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from fxgen import Program
from fxgen.toolkit import Focus, plain_cond, tensor_inputs
from fxlab.judge.case import Case
from fxlab.judge.trial import Trial
from fxlab.judge.verdict import Status, Stop, failure
from fxlab.oracles.attribution import STYLES, misattributed
from fxlab.oracles.exceptions import gist
from fxlab.oracles.interpreting import seed_generators
from fxlab.oracles.mismatch import Check, Mismatch, Symptom, rerun
from fxlab.scripts.script import Script
from fxlab.subjects.system import System
from fxlab.timing import timed


def tracked_step(tracker: Any, net: torch.nn.Module, inputs: Any, frozen: list[int], style: str) -> Any:
    """The tracker's mistakes, how many operators ran inside a submodule, and all that the step computed.

    Every float input needs a gradient, except those at the positions in `frozen`.
    """
    args, kwargs = inputs
    for position, value in enumerate([*args, *kwargs.values()]):
        value.requires_grad_(value.is_floating_point() and position not in frozen)
    results: list[Any] = []
    net.register_forward_hook(lambda module, inputs, output: results.append(output))
    seed_generators(0)
    mistakes, nested = misattributed(tracker, net, args, kwargs, style)
    results += [value.grad for value in (*net.parameters(), *args, *kwargs.values())] + list(net.buffers())
    return mistakes, nested, [value.detach() for value in tree_leaves(results) if isinstance(value, torch.Tensor)]


def no_tracker() -> Any:
    return nullcontext(SimpleNamespace(parents=(), is_bw=False))


def other_results(actual: list[torch.Tensor], expected: list[torch.Tensor]) -> str | None:
    try:
        torch.testing.assert_close(actual, expected, equal_nan=True)
    except AssertionError:
        return "the tracker changes an output, a gradient or a buffer"
    return None


def style_of(seed: int) -> str:
    return STYLES[seed % len(STYLES)]


def _frozen(case: Case) -> list[int]:
    """Autograd forbids a write to an input that needs a gradient."""
    written = {step.writes for step in case.program.steps}
    return [position for position, leaf in enumerate(case.program.input_leaves()) if leaf.id in written]


def _step(case: Case, tracker: Any) -> Any:
    program = case.program
    with plain_cond():
        net, inputs = program.module(case.device), program.example(case.device)
        return tracked_step(tracker, net, inputs, _frozen(case), style_of(case.seed))


class Tracker(System):
    role = "tracker"
    takes_graphs = False
    leaning = Focus(
        ("Linear", "Conv1d", "LayerNorm", "GELU", "add", "mul", "linear", "tanh", "slice"),
        {"shared_layer": 4},
        symbolic=0,
    )

    def prepare(self, program: Program) -> Program:
        return tensor_inputs(program)

    def examine(self, trial: Trial) -> None:
        step, style = partial(_step, trial.case), style_of(trial.case.seed)
        try:
            with timed("runs"):
                *_, expected = step(no_tracker)
        except Exception as error:
            raise Stop(Status.SKIPPED, f"eager has no backward: {gist(error)}") from error
        with trial.applying(f"a tracked step ({style})"), self.following(trial):
            mistakes, nested, actual = step(self.function)
        trial.verdict.fired = nested > 0
        if problem := other_results(actual, expected):
            raise failure(Mismatch("values", Symptom.VALUE, problem, rerun(other_results, "actual", "expected")))
        if mistakes:
            first, check = mistakes[0], Check("assert not mistakes, str(mistakes[0])")
            raise failure(
                Mismatch("attribution", Symptom.ATTRIBUTION, str(first), check, origin=first.phase, details=first)
            )

    def script(self, script: Script) -> list[str]:
        step, check = script.spell(tracked_step), script.mismatch.check
        rest = f"Net(), example(), frozen={_frozen(script.case)}, style={style_of(script.case.seed)!r}"
        lines = [check.before, f"mistakes, _, actual = {step}({script.spell(self.function)}, {rest})"]
        if script.mismatch.symptom is Symptom.VALUE:
            lines.append(f"_, _, expected = {step}({script.spell(no_tracker)}, {rest})")
        return [*lines, check.source]
