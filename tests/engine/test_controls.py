"""A green has shown that it could have been red, and says what it covers."""

import copy
import functools
import importlib
from dataclasses import replace

import pytest
import torch
from torch.fx.experimental import optimization

import fxlab
from fxlab.findings import tally
from fxlab.findings.records import Result
from fxlab.reporting.text import evidence
from fxlab.search.triage import Excuse, Triage
from fxlab.subjects.purpose import lines_of
from tests.engine.support import judged, only, result_after, search_for

aten = torch.ops.aten
NEG = only("neg", max_ops=2, mutation=False)


def replacing(old, new):
    def run(gm):
        for node in gm.graph.nodes:
            if node.target in old:
                node.target = new

    return run


right = replacing((torch.neg, aten.neg.default), aten.negative.default)
wrong = replacing((torch.neg, aten.neg.default), aten.abs.default)


def result_of(subject, programs=NEG, count=30, **options):
    return result_after(search_for(subject, programs, **{"ir": "fx"} | options), count)


def test_a_right_pass_s_spoilt_results_are_refuted():
    result = result_of(right)
    assert result.controls.tried == result.controls.refuted >= 1 and not result.inconclusive


@pytest.mark.parametrize("ir", ["export", "post-grad"])
def test_a_result_can_be_spoilt_on_any_ir(ir):
    plan, case, verdict = judged(replacing((aten.tanh.default,), aten.tanh.default), ir=ir)
    spoilt = plan.subject.judge(replace(case, spoilt=True))
    assert not verdict.failed and spoilt.spoilt and spoilt.mismatch.kind == "values"


def test_a_callable_s_results_are_spoilt_too():
    result = result_of(lambda gm, example_inputs: lambda *args: gm(*args), count=3)
    assert result.opaque and result.controls.refuted


def test_a_tolerance_that_lets_anything_through_gives_no_green(effort):
    effort(1)
    with pytest.raises(fxlab.NeverFired, match="spoilt on purpose passed too, through the tolerance rtol=100"):
        fxlab.check_pass(wrong, NEG, ir="fx", dtypes=["float32"], finite=True, tolerance=100)


def test_nor_does_a_rewrite_that_no_result_depends_on():
    def rewrites_what_cancels(gm):
        (first, *_), output = gm.graph.find_nodes(op="placeholder"), gm.graph.output_node()
        with gm.graph.inserting_before(output):
            gm.graph.call_function(torch.zeros_like, (gm.graph.call_function(torch.neg, (first,)),))

    subject = fxlab.Subject(replacing((torch.neg,), torch.abs), after=[rewrites_what_cancels])
    result = result_of(subject, only("tanh", max_ops=1, dtypes=["float32"]))
    assert result.fired and "results that don't depend on the rewrite" in result.inconclusive


def test_nor_does_a_baseline_that_excuses_everything(monkeypatch):
    monkeypatch.setattr(Triage, "excuse", lambda *args, **kwargs: Excuse("everything", accepted=True))
    assert "through the accepted finding everything" in result_of(right, count=15).inconclusive


def test_a_waived_oracle_gets_no_control():
    result = result_of(wrong, allow=("values", "structure", "state"), programs=only("neg", dtypes=["float32"]))
    assert not result.controls.tried and not result.inconclusive and "values" in result.scope.waived


def test_firings_outside_the_precondition_do_not_count():
    result = result_of(fxlab.Subject(right, precondition=lambda gm: False))
    assert not result.fired and f"{result.outside_precondition} outside its precondition" in result.inconclusive


def test_a_precondition_sees_the_program_s_own_mode():
    subject = fxlab.Subject(replacing((aten.tanh.default,), aten.abs.default), precondition=lambda gm: not gm.training)
    assert judged(subject, ir="export")[2].failed


@pytest.mark.parametrize("ir", ["aten", "export"])
def test_a_deep_copy_is_no_firing(ir):
    def copies(gm):
        return copy.deepcopy(gm)

    assert result_of(copies, None, 4, ir=ir).fired == 0


def test_a_green_states_its_scope():
    result = result_of(right, only("neg", mutation=False, dtypes=["float32"]), allow=("aliasing",))
    scope = result.scope
    assert (scope.ir, scope.dtypes, scope.waived) == ("fx", ["float32"], ["aliasing"])
    assert not (scope.symbolic or scope.writes or scope.gradients)
    assert {"float16", "symbolic sizes", "writes", "gradients"} <= set(scope.never_tried)
    assert len(scope.lines()) == 3 and set(scope.lines()) <= set(evidence(result))
    wider, total = result_of(right, only("neg", dtypes=["float16"])), Result("")
    for part in (result, wider):
        tally.merge(total, part)
    assert total.scope.dtypes == ["float32", "float16"] and not {"float16", "float32"} & set(total.scope.never_tried)
    assert total.controls.tried == result.controls.tried + wider.controls.tried


INSTALLED = """
import torch


class Negate:
    @torch.no_grad()
    def __call__(self, gm):
        for node in gm.graph.find_nodes(op="call_function", target=torch.neg):
            node.target = torch.negative
"""


def logged(fn):
    @functools.wraps(fn)
    def wrapper(gm):
        try:
            return fn(gm)
        except KeyError:
            print("failed")

    return wrapper


def test_the_lines_are_those_of_the_real_pass(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "installed_negation.py").write_text(INSTALLED)
    monkeypatch.syspath_prepend(folder)
    installed = importlib.import_module("installed_negation")

    def files(given):
        return {file for file, _ in lines_of(search_for(given, ir="fx").plan.subject.watched)}

    for given in (installed.Negate, lambda gm: installed.Negate()(gm), logged(lambda gm: installed.Negate()(gm))):
        assert files(given) == {installed.__file__}
    assert files(lambda gm: optimization.remove_dropout(gm)) == {optimization.__file__}
