"""A pass must make of a graph what it made of it before, whatever it has been given since."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from fxlab.irs.ir import unlifted
from fxlab.judge.applying import apply_source
from fxlab.judge.form import Form
from fxlab.judge.outcomes import recompiled
from fxlab.judge.trial import Trial
from fxlab.judge.variant import Pipeline, Variant
from fxlab.judge.verdict import Status, Stop, failure
from fxlab.oracles.mismatch import Mismatch, Symptom
from fxlab.scripts.script import Script, function


def calls_in(target: Any) -> list[str]:
    """Without their order and the names of attributes, which may rightly differ from one run to the next."""
    root = target.graph_module if isinstance(target, torch.export.ExportedProgram) else target
    nodes = [node for node in getattr(getattr(root, "graph", None), "nodes", ()) if node.op.startswith("call")]
    called = [type(root.get_submodule(node.target)) if node.op == "call_module" else node.target for node in nodes]
    return sorted(getattr(each, "__name__", type(each).__name__) if callable(each) else each for each in called)


def copies_of(forms: Sequence[Form]) -> list[Form]:
    """A function has no copy, and nor has an object that holds a lock."""
    with suppress(Exception):
        return [replace(form, fn=copy.deepcopy(form.fn)) for form in forms]
    return list(forms)


def examine(trial: Trial, pipeline: Pipeline, unused: Sequence[Form]) -> None:
    """`unused` are the passes as they were before the check."""

    def run(forms: Sequence[Form]) -> tuple[bool, list[str]]:
        variant = Variant(trial, replace(pipeline, forms=forms, files=frozenset())).build()
        return variant.fired, calls_in(variant.target)

    fresh = copies_of([replace(form, fn=before.fn) for form, before in zip(pipeline.forms, unused)])
    trial.verdict.screened = True  # nothing is compared with eager, so it counts towards no green
    try:
        has_fired, first = run(fresh)
        if not has_fired:
            return
        (_, second), (used_fires, used) = run(fresh), run(pipeline.forms)
        # A pass that differs on every run, as by the order of a set, keeps no state.
        is_lost = second != first and run(fresh)[1] == second == run(fresh)[1]
    except Stop as stop:
        if stop.mismatch is None:
            raise
        raise Stop(Status.SKIPPED, "the pass fails on a program that was to show whether it keeps state") from None
    if is_lost or (used != first and not used_fires):
        when = "a second run on the same graph" if is_lost else "an instance that has seen other graphs"
        message = f"the pass keeps state: {when} gives {_told(second if is_lost else used)}, not {_told(first)}"
        raise failure(Mismatch("reuse", Symptom.KEEPS_STATE, message))


def _told(calls: list[str]) -> str:
    return ", ".join(calls[:8]) + ", ..." * (len(calls) > 8) or "no call"


def lines(script: Script, pipeline: Pipeline, unused: Sequence[Form]) -> list[str]:
    """Of a reproducer, which builds each pass once."""
    kept = [form if form.program_as or form.manager else replace(form, cls=None) for form in unused]
    names = {id(form.fn): f"pass_{number}" for number, form in enumerate(kept) if form.cls is None}

    def spell(value: Any) -> str:
        return names.get(id(value)) or script.spell(value)

    steps = ["net = Net()", *script.capture(), "torch.manual_seed(0)"]
    steps += [f"gm = {spell(unlifted)}(gm)"] * (script.case.ir.exported and not pipeline.lifted)
    steps += [f"gm = {spell(recompiled)}({apply_source(f, spell, pipeline.lifted)})" for f in (*pipeline.setup, *kept)]
    return [
        *(f"{names[id(form.fn)]} = {script.spell(form.fn)}" for form in kept if form.cls is None),
        "",
        function("transformed()", [*steps, f"return {spell(calls_in)}(gm)"]),
        f"assert transformed() == transformed(), {script.mismatch.message!r}",
    ]
