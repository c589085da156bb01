"""The test in a pass's reproducer."""

from collections.abc import Sequence
from dataclasses import replace

from fxlab.irs.ir import dims_of, unlifted
from fxlab.judge.applying import apply_source, call_source
from fxlab.judge.form import Form, is_lifted
from fxlab.judge.outcomes import adopt, recompiled, says_modified
from fxlab.naming import name_of
from fxlab.oracles.idempotence import structure_of
from fxlab.oracles.mismatch import Symptom
from fxlab.scripts.script import Script, function
from fxlab.scripts.spelling import Setting

_OF_THE_GRAPH_ALONE = (Symptom.STALE_META, Symptom.UNCOPYABLE, Symptom.NOT_IDEMPOTENT, Symptom.UNVERIFIED)


def _with_settings(form: Form) -> Form:
    owner = name_of(form.cls)
    return replace(form, options={name: Setting(f"{owner}.{name}", value) for name, value in form.options.items()})


def _one_pass(script: Script, form: Form, lifted: bool) -> list[str]:
    spell = script.spell
    if script.mismatch.symptom is Symptom.DENIES_CHANGE:
        return [
            f"before = {spell(structure_of)}(gm)",
            f"result = {call_source(form, spell, lifted)}",
            f"gm = {spell(adopt)}(gm, result)",
            f"modified = {spell(says_modified)}(result)",
            f"assert modified is not False or structure_of(gm) == before, {script.mismatch.message!r}",
        ]
    if script.mismatch.symptom is Symptom.LINT:
        return [f"gm = {apply_source(form, spell, lifted)}", "gm.graph.lint()"]
    return [_applied(script, form, lifted)]


def _applied(script: Script, form: Form, lifted: bool) -> str:
    return f"gm = {script.spell(recompiled)}({apply_source(form, script.spell, lifted)})"


def _comparison(script: Script) -> list[str]:
    """What follows once there is a `graph`."""
    case = script.case
    by_keyword = case.ir.keywords or not any(leaf.keyword for leaf in case.program.leaves)
    graph = "graph" if by_keyword else "by_position(graph)"
    if script.verdict.calls:
        return script.calls(graph)
    lines = [f"run({graph}, example, seed=1)"] * (case.ir.hosted or script.mismatch.symptom is Symptom.FATAL)
    trains = case.ir.hosted and "gradients" in case.oracles
    return lines + [f"backpropagate(*run({graph}, example, seed=1, gradients=True))"] * trains


def applying(script: Script, setup: Sequence[Form], forms: Sequence[Form]) -> list[str]:
    """Captures the program, and applies the passes as the check did."""
    case, check = script.case, script.mismatch.check
    count, forms = len(setup), [*setup, *forms]
    forms = [form.called(way) for form, way in zip(forms, script.verdict.takes)] or forms
    forms, lifted = list(map(_with_settings, forms)), is_lifted(forms, case.ir)
    steps = [_applied(script, form, lifted) for form in forms[:count]]
    steps += [line for form in forms[count:] for line in _one_pass(script, form, lifted)]
    lines = ["", function("transform(gm, inputs)", ["torch.manual_seed(0)", *steps, "return gm"])]
    if case.ir.hosted:
        # What is wrong with the graph alone is checked while the host has it.
        inside = script.mismatch.symptom in _OF_THE_GRAPH_ALONE or (check.before and not script.verdict.calls)
        inside = inside and script.mismatch.symptom is not Symptom.FATAL
        if inside:
            body = [check.before, "graph = gm = transform(gm, inputs)", check.source, "return gm"]
            lines.append(function("checked(gm, inputs)", body))
        backend = "checked" if inside else "transform"
        lines.append(f"graph = {script.spell(case.ir.route)}(net, {backend}, dims={dims_of(case.program)})")
        return [*lines, *_comparison(script)] if inside else [*lines, check.before, *_comparison(script), check.source]
    lines += script.capture()
    lines += [f"gm = {script.spell(unlifted)}(gm)"] * (case.ir.exported and not lifted)
    lines += [*filter(None, [check.before]), "gm = transform(gm, inputs)"]
    lines += script.restore() * any(form.inputs for form in forms)
    lines.append(f"graph = {script.spell(unlifted)}(gm)" if lifted else "graph = gm")
    return [*lines, *_comparison(script), check.source]


def with_produced_graph(script: Script) -> list[str]:
    """Compares eager with the graph that the pass gave. State is under the names that it has there."""
    lines = ["", script.verdict.explanation.produced, "graph = net = produced()"]
    return [*lines, *_comparison(script), script.mismatch.check.source]
