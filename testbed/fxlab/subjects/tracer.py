"""A tracer: `function(root, args, kwargs)` gives a callable that replays `root`."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from fxgen.toolkit import Focus
from fxlab.judge.schedule import schedule
from fxlab.judge.trial import Trial
from fxlab.judge.verdict import Status, Stop
from fxlab.oracles.comparison import Comparison
from fxlab.oracles.interpreting import seed_generators
from fxlab.oracles.mismatch import Mismatch
from fxlab.oracles.observation import Runnable
from fxlab.oracles.state import follow, slots
from fxlab.scripts.harness import by_keyword, by_position
from fxlab.scripts.script import Script
from fxlab.subjects.signatures import Signature, draw_signature
from fxlab.subjects.system import System


class Replay(NamedTuple):
    """How a trace was made and called."""

    signature: Signature | None
    style: str  # "as traced", "by position" or "by keyword"


def _call_styles(traced: Any, signature: Signature | None) -> dict[str, Any]:
    """The ways of calling that the program allows."""
    styles = {"as traced": traced, "by position": by_position(traced)}
    if signature and signature.keywords:
        del styles["by position"]
    return styles | {"by keyword": by_keyword(traced, signature.leading if signature else 0)}


def _from_a_guard(mismatch: Mismatch, comparison: Comparison) -> bool:
    return mismatch.call > 0 and type(comparison.actual[mismatch.call].error).__name__ == "GuardError"


class Tracer(System):
    """Without a warning, a trace must replay like eager. With one, it may raise from a guard instead."""

    role = "tracer"
    takes_graphs = False
    leaning = Focus(symbolic=0.3, strength=0.5)

    def examine(self, trial: Trial) -> None:
        case = trial.case
        net, example = case.program.module(case.device), case.program.example(case.device)
        state, signature = slots(net, "net"), draw_signature(case.program, case.seed)
        seed_generators(case.example.call.draw_seed)  # the first call then draws what the traced one did
        with (
            warnings.catch_warnings(record=True) as caught,
            torch.no_grad(),
            trial.applying("tracing"),
            self.following(trial),
        ):
            warnings.simplefilter("always")
            traced = self.function(signature.function(net) if signature else net, example.args, example.kwargs)
        trial.verdict.fired = True
        warned = {warning.category.__name__ for warning in caught}
        if "TracerWarning" in warned:
            # torch.jit.trace warns and promises nothing more.
            raise Stop(Status.SKIPPED, "the tracer warned")
        for slot in state.values():
            slot.restore()
        own, calls = slots(traced, "graph"), schedule(case)
        for style, call in _call_styles(traced, signature).items():
            runnable = Runnable(call, follow(state, own), list(own.values()))
            comparison = Comparison(trial.eager, runnable, trial.probes(calls), case.oracles)
            for mismatch in comparison.mismatches():
                if "TraceWarning" in warned and _from_a_guard(mismatch, comparison):
                    break
                how = [f"as function({signature})"] * bool(signature) + [style] * (call is not traced)
                details, message = Replay(signature, style), ", ".join([*how, mismatch.message])
                trial.note_on_call(replace(mismatch, message=message, details=details), comparison, calls)
            trial.count(comparison)
            calls = calls[:2]

    def script(self, script: Script) -> list[str]:
        signature, check = draw_signature(script.case.program, script.case.seed), script.mismatch.check
        tracing = f"graph = {script.spell(self.function)}({'function' if signature else 'net'}, args, kwargs)"
        lines = ["", signature.source(), ""] if signature else []
        seeding = f"torch.manual_seed({script.case.example.call.draw_seed})"
        lines += [seeding, check.before, "with torch.no_grad():", f"    {tracing}", *script.restore()]
        if script.verdict.calls:
            leading = f", {signature.leading}" if signature else ""
            styles = {"by position": "by_position(graph)", "by keyword": f"by_keyword(graph{leading})"}
            lines += script.calls(styles.get(getattr(script.mismatch.details, "style", ""), "graph"))
        return [*lines, check.source]
