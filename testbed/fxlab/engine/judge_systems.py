"""Judges shape propagators, tracers and module trackers on one program."""

import random
import warnings
from dataclasses import replace
from typing import Any

import torch

from fxgen.program.calls import Call
from fxgen.program.running import plain_cond
from fxlab.capture.admission import Admission
from fxlab.capture.routes import capture
from fxlab.engine.context import Trial
from fxlab.engine.harness import by_keyword, by_position, forget_metadata
from fxlab.engine.judge_pass import fail
from fxlab.engine.outcome import CAPTURE, FAILED, SKIPPED, Stop
from fxlab.engine.schedule import other_sizes
from fxlab.engine.signatures import Signature, draw_signature
from fxlab.oracles.attribution import STYLES, misattributed
from fxlab.oracles.equivalence import Comparison
from fxlab.oracles.exceptions import gist
from fxlab.oracles.metadata import wrong_metadata
from fxlab.oracles.mismatch import Mismatch
from fxlab.oracles.observation import Runnable, flatten
from fxlab.oracles.state import Slot, follow, identical, slots
from fxlab.oracles.values import close
from fxlab.timing import timed


def _side_effects(
    trial: Trial, state: dict[str, Slot], inputs: list[Any], random_state: torch.Tensor
) -> Mismatch | None:
    changed = [f"attribute {path}" for path, slot in state.items() if not identical(slot.read(), slot.initial)]
    changed += [f"input {index}" for index, pair in enumerate(zip(inputs, trial.inputs())) if not identical(*pair)]
    changed += ["the random state"] * (not torch.equal(random_state, torch.get_rng_state()))
    if not changed or "state" not in trial.plan.oracles:
        return None
    message = f"propagation changes {changed[0]}"
    return Mismatch("state", message, f"assert snapshot(gm, inputs) == before, {message!r}")


def _drop_history(state: dict[str, Slot]) -> None:
    """A written buffer can take on autograd history, which a reset can't remove from a view."""
    for slot in state.values():
        if slot.original.grad_fn is not None:
            setattr(slot.owner, slot.name, slot.original.detach())


def judge_propagator(trial: Trial) -> None:
    assert trial.ir is not None
    with trial.capturing():
        captured = capture(trial.program, trial.ir, trial.device)
        gm = captured.gm
    graph_admits = Admission(captured.fake_inputs()).admits
    forget_metadata(gm)
    state = Runnable(gm, slots(gm, "gm"))
    try:
        with timed("runs"), torch.no_grad():
            gm(*trial.inputs())
    except Exception as error:
        raise Stop(CAPTURE, f"the untouched graph raises {gist(error)}") from error
    state.reset()
    # The real run has this seed too, and a draw can decide a data-dependent size.
    torch.default_generator.manual_seed(0)
    inputs, random_state = trial.inputs(), torch.get_rng_state()
    with trial.applying("propagation"):
        trial.plan.subject._passes[0](gm, inputs)
    trial.outcome.fired = any("tensor_meta" in node.meta for node in gm.graph.nodes)
    side_effect = _side_effects(trial, state.state, inputs, random_state)
    recorded = Admission([node.meta.get("tensor_meta") for node in gm.graph.find_nodes(op="placeholder")])
    calls = [Call(trial.program.bindings), *other_sizes(trial.program, random.Random(trial.request.seed), 2)[:6]]
    for call in calls if recorded.shape_env and "sizes" in trial.plan.oracles else calls[:1]:
        state.reset()
        _drop_history(state.state)
        inputs, example = trial.inputs(call), call is calls[0]
        bindings = recorded.bind(inputs)
        if not example and (bindings is None or not graph_admits(inputs)):
            continue
        try:
            mismatch = wrong_metadata(gm, inputs, bindings or {})
        except Exception as error:
            if example:
                raise Stop(CAPTURE, f"the untouched graph raises {gist(error)}") from error
            continue
        if mismatch:
            trial.outcome.calls = [(call, "example" if example else "sizes")]
            raise Stop(FAILED, mismatch=mismatch)
    if side_effect:
        raise Stop(FAILED, mismatch=side_effect)


def _call_styles(traced: Any, signature: Signature | None) -> dict[str, Any]:
    """The ways of calling that the program allows."""
    styles = {"as traced": traced, "by position": by_position(traced)}
    if signature and signature.keywords:
        del styles["by position"]
    return styles | {"by keyword": by_keyword(traced, signature.leading if signature else 0)}


def judge_tracer(trial: Trial) -> None:
    """Without a warning, a trace must replay like eager. With one, it may raise from a guard instead."""
    net, example = trial.program.module(trial.device), trial.program.example(trial.device)
    state, signature = slots(net, "net"), draw_signature(trial.program, trial.request.seed)
    root = signature.function(net) if signature else net
    with warnings.catch_warnings(record=True) as caught, trial.applying("tracing"), torch.no_grad():
        warnings.simplefilter("always")
        traced = trial.plan.subject._passes[0](root, example.args, example.kwargs)
    trial.outcome.fired = True
    warned = {warning.category.__name__ for warning in caught}
    if "TracerWarning" in warned:
        # torch.jit.trace warns and promises nothing more.
        raise Stop(SKIPPED, "the tracer warned")
    for slot in state.values():
        slot.restore()
    own = slots(traced, "graph")
    trial.schedule()
    for style, call in _call_styles(traced, signature).items():
        runnable = Runnable(call, follow(state, own), list(own.values()))
        comparison = Comparison(trial.eager, runnable, trial.probes(), trial.plan.oracles)
        for mismatch in comparison.mismatches():
            guarded = type(comparison.actual[mismatch.call].error).__name__ == "GuardError" and mismatch.call > 0
            if guarded and "TraceWarning" in warned:
                break
            trial.outcome.details["style"] = style
            how = [f"as function({signature})"] * bool(signature) + [style] * (call is not traced)
            raise fail(trial, comparison, replace(mismatch, message=", ".join([*how, mismatch.message])))
        trial.calls = trial.calls[:2]


def training_step(net: torch.nn.Module, inputs: Any, frozen: Any) -> Any:
    """Sets up a step in which every float input, but those at the positions in `frozen`, needs a gradient."""
    args, kwargs = inputs
    for position, value in enumerate([*args, *kwargs.values()]):
        value.requires_grad_(value.is_floating_point() and position not in frozen)
    torch.manual_seed(0)
    return net, args, kwargs


class _NoTracker:
    parents, is_bw = (), False

    def __enter__(self) -> "_NoTracker":
        return self

    def __exit__(self, *_: object) -> None:
        return None


def judge_tracker(trial: Trial) -> None:
    program, written = trial.program, {step.writes for step in trial.program.steps}
    trial.outcome.details["frozen"] = frozen = [
        i for i, leaf in enumerate(program.input_leaves()) if leaf.id in written
    ]
    trial.outcome.details["style"] = style = STYLES[trial.request.seed % len(STYLES)]

    def step(tracker: Any) -> tuple[list[str], int, list[torch.Tensor]]:
        net, args, kwargs = training_step(program.module(trial.device), program.example(trial.device), frozen)
        results: list[Any] = []
        net.register_forward_hook(lambda module, inputs, output: results.append(output))
        with plain_cond():
            mistakes, nested = misattributed(tracker, net, args, kwargs, style)
        results += [value.grad for value in (*net.parameters(), *args, *kwargs.values())] + list(net.buffers())
        return mistakes, nested, [value.detach() for _, value in flatten(results) if isinstance(value, torch.Tensor)]

    try:
        with timed("runs"):
            expected = step(_NoTracker)[2]
    except Exception as error:
        raise Stop(SKIPPED, f"eager has no backward: {gist(error)}") from error
    with trial.applying(f"a tracked step ({style})"):
        mistakes, nested, actual = step(trial.plan.subject._passes[0])
    trial.outcome.fired = nested > 0
    if len(actual) != len(expected) or not all(a.shape == b.shape and close(a, b) for a, b in zip(expected, actual)):
        raise Stop(FAILED, mismatch=Mismatch("values", "the tracker changes an output, a gradient or a buffer"))
    if mistakes:
        origin, message = mistakes[0].split()[0], f"{mistakes[0]} ({style})"
        raise Stop(FAILED, mismatch=Mismatch("attribution", message, "assert not mistakes, mistakes[0]", origin=origin))
