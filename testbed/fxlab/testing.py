"""Helpers for writing your own `@given` properties of a pass, a propagator, an inserter, a tracer or a tracker.

Where an example can show nothing, a helper rejects it with an `event` that says why. Hypothesis then draws another,
and fails the test if too few are left. Inputs are tuples, to be passed by position.
"""

import copy
import os
import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, NoReturn
from unittest import SkipTest

import hypothesis
import torch
from torch import fx

from fxgen import Program, programs
from fxgen.toolkit import Call, breaking_calls, draw_call, edges, other_sizes, plain_cond, tensor_inputs
from fxlab import life
from fxlab.errors import UsageError
from fxlab.irs.admission import Admission
from fxlab.irs.ir import fake_inputs, flat
from fxlab.irs.table import as_ir
from fxlab.judge import devices
from fxlab.judge.given import judge_given
from fxlab.judge.trial import quiet, reference
from fxlab.oracles import attribution, metadata
from fxlab.oracles.observation import named_leaves
from fxlab.oracles.table import select
from fxlab.subjects import tracker

__all__ = [
    "STEP_STYLES",
    "TrackedStep",
    "breaking_inputs",
    "capture",
    "module_life",
    "on_each_device",
    "snapshot",
    "tracked_step",
    "valid_inputs",
    "wrong_metadata",
]

Args = tuple[Any, ...]
STEP_STYLES = tuple(dict.fromkeys(attribution.STYLES))
_OTHER_SIZES = 2


def _reject(reason: str) -> NoReturn:
    if not hypothesis.currently_in_test_context():
        raise UsageError(f"this program can show nothing: {reason}")
    hypothesis.event(f"rejected: {reason}")
    hypothesis.reject()


@contextmanager
def _quietly() -> Iterator[None]:
    with quiet(), warnings.catch_warnings(action="ignore"):
        yield


def _device(device: Any) -> str:
    """Without this, a missing GPU would pass for a program that can't be captured."""
    try:
        devices.require(str(device))
    except UsageError as error:
        if "PYTEST_CURRENT_TEST" in os.environ:
            raise SkipTest(str(error)) from None
        raise
    return str(device)


def on_each_device() -> Any:
    """A pytest mark that gives a test's `device` as "cpu", and again as "cuda", which is skipped without a GPU."""
    import pytest

    no_gpu = pytest.mark.skipif(not torch.cuda.device_count(), reason=f"torch {torch.__version__} finds no GPU")
    return pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=no_gpu)])


def _by_position(program: Program) -> Program:
    inputs = [replace(leaf, keyword=False) for leaf in program.input_leaves()]
    return replace(program, leaves=(*inputs, *(leaf for leaf in program.leaves if leaf.kind != "input")))


def capture(program: Program, ir: Any = "export", device: str = "cpu", *, keep_metadata: bool = True) -> fx.GraphModule:
    """The program's graph in an IR, taking all its inputs by position. Rejects a program that torch can't capture.

    Without `keep_metadata`, the nodes lose the shapes that the capture recorded, so that a propagator must find them.
    """
    if (route := as_ir(ir)).hosted:
        raise UsageError(f"{route.name} graphs exist only while their host compiles; use check_pass(ir={route.name!r})")
    try:
        with _quietly():
            gm = route.capture(_by_position(program), _device(device)).gm
    except UsageError:
        raise
    except Exception as error:
        _reject(f"the capture raises {type(error).__name__}")
    if not keep_metadata:
        metadata.forget_metadata(gm)
    return gm


def _arguments(program: Program, call: Call, device: str) -> Args:
    return tuple(flat(call.inputs(program, _device(device))))


def _admits(program: Program, gm: fx.GraphModule | None, device: str, checks: bool = True) -> Callable[[Call], bool]:
    assumptions = [Admission(fake_inputs(gm), checks)] if gm else []
    # A propagator may have recorded other shapes than the capture did.
    assumptions += [metadata.recorded_inputs(gm)] if gm and checks else []
    return lambda call: all(assumed.admits(_arguments(program, call, device)) for assumed in assumptions)


def valid_inputs(program: Program, gm: fx.GraphModule | None = None, device: str = "cpu") -> list[Args]:
    """The example inputs, then ones with other values, ones with other sizes, and the nearest to breaking each check.

    All pass the program's checks. With `gm`, only those that its shape metadata admits and on which it matches eager,
    so call this before the pass. It rejects a graph that is already wrong on the example.
    """
    rng, example = random.Random(len(program)), Call(program.bindings)
    values = draw_call(program, rng, smallest=None) or example
    admits = _admits(program, gm, device)
    calls = [*filter(admits, [values]), *other_sizes(program, rng, _OTHER_SIZES, admits=admits)]
    calls += filter(admits, edges(program, rng, resize=True).valid)
    first, *others = (_arguments(program, call, device) for call in (example, *calls))
    if gm is None:
        return [first, *others]
    eager, oracles = program.module(str(device)), select(["health"])

    def matches(args: Args) -> bool:
        with _quietly():
            return not judge_given(eager, gm, (args, {}), oracles).failed

    if not matches(first):
        _reject("the untouched graph differs from eager")
    return [first, *filter(matches, others)]


def breaking_inputs(program: Program, gm: fx.GraphModule | None = None, device: str = "cpu") -> list[Args]:
    """Inputs on which one of the program's `torch._check` calls raises, most of them only just.

    With `gm`, only at sizes that it would be for without those checks.
    """
    calls = breaking_calls(program, random.Random(len(program)), resize=True)
    return [_arguments(program, call, device) for call in filter(_admits(program, gm, device, checks=False), calls)]


def wrong_metadata(gm: fx.GraphModule, args: Args) -> str | None:
    """Runs the graph on copies of `args`, and describes the first node whose metadata is missing or false.

    It reads `tensor_meta`, `val`, `type` and `unbacked_bindings`, in child graphs too. Each symbol takes its value from
    this run. The graph's state is put back.
    """
    device = next((str(x.device) for _, x in named_leaves(args) if isinstance(x, torch.Tensor)), "cpu")
    with reference(gm).restored(), torch.random.fork_rng(), devices.comparable(device):
        wrong = metadata.wrong_metadata(gm, copy.deepcopy(args))
    return str(wrong) if wrong else None


def snapshot(gm: fx.GraphModule, args: Args) -> dict[str, str]:
    """The values of the graph's tensors, of `args` and of the random state, in a form that `==` compares."""
    tensors = metadata.snapshot(gm, args)
    return {" ".join(key).strip(): f"{value.dtype} {value.tolist()}" for key, value in tensors.items()}


def module_life(
    transform: Callable[[Program], torch.nn.Module],
    strategy: Any = None,
    device: str = "cpu",
    *,
    untouched: Callable[[Program], torch.nn.Module] | None = None,
) -> Any:
    """A Hypothesis state machine that takes a program's module and `transform(program)` through the same calls, modes,
    loads, optimizer steps, copies and saves. After each step, the transformed one must agree with eager or raise.

    `untouched(program)` is the graph without the pass. It shares the life, and what it gets wrong too is let pass.
    """
    if not callable(transform):
        raise UsageError(f"module_life takes a function from a program to a module; got {type(transform).__name__}")
    strategy = programs(max_ops=8, device=device) if strategy is None else strategy
    inputs = partial(valid_inputs, device=_device(device))
    return life.machine(strategy, transform=transform, capture=untouched, make_inputs=inputs, device=str(device))


class TrackedStep(NamedTuple):
    mistakes: list[str]  # one for each operator that was charged to the wrong modules
    nested: int  # how many operators ran inside a submodule
    results: list[torch.Tensor]  # the outputs, gradients and buffers
    untracked_results: list[torch.Tensor]  # those of the same step without the tracker


def tracked_step(
    make_tracker: Callable[[], Any], program: Program, style: str = "backward", device: str = "cpu"
) -> TrackedStep:
    """Takes a training step in one of STEP_STYLES, inside `with make_tracker() as tracker`, and audits its `parents`
    and `is_bw` at each operator. Rejects a program that can't take such a step."""
    if style not in STEP_STYLES:
        raise UsageError(f"unknown style {style!r}; choose from {', '.join(STEP_STYLES)}")
    program = tensor_inputs(program)
    device, written = _device(device), {step.writes for step in program.steps}
    frozen = [position for position, leaf in enumerate(program.input_leaves()) if leaf.id in written]

    def step(make: Callable[[], Any]) -> Any:
        with plain_cond(), devices.comparable(device):
            return tracker.tracked_step(make, program.module(device), program.example(device), frozen, style)

    try:
        *_, untracked = step(tracker.no_tracker)
    except RuntimeError:
        _reject("eager can't take this step")
    mistakes, nested, results = step(make_tracker)
    return TrackedStep([str(mistake) for mistake in mistakes], nested, results, untracked)
