"""The forms that real passes have are called with no glue, and their reproducers call them the same way."""

from dataclasses import dataclass
from functools import partial

import pytest
import torch
from torch._export.pass_base import _ExportPassBaseDeprecatedDoNotUse
from torch.export import ExportedProgram
from torch.fx.passes.infra.pass_base import PassResult
from torch.fx.passes.infra.pass_manager import PassManager

import fxlab
from fxlab.judge.verdict import Status
from fxlab.oracles.mismatch import Symptom
from tests.engine.support import judged, run_reproducer

aten = torch.ops.aten


def swap(graph, new=aten.sigmoid.default):
    nodes = graph.find_nodes(op="call_function", target=aten.tanh.default)
    for node in nodes:
        node.target = new
    return len(nodes)


@dataclass
class Outcome:
    modified: bool


@dataclass
class Tuning:
    new: object = aten.sigmoid.default


class CallStyle:
    def call(self, exported_program: ExportedProgram):
        return Outcome(bool(swap(exported_program.graph)))


class NeedsProgram:
    def __init__(self, exported_program: ExportedProgram, new=aten.tanh.default):
        self.exported_program, self.new = exported_program, new

    def __call__(self, gm):
        assert gm is self.exported_program.graph_module
        swap(gm.graph, self.new)


class Manager:
    def __init__(self, exported_program):
        self.program = exported_program

    def transform(self):
        swap(self.program.graph)
        return self.program


class Matcher:
    def apply(self, graph):
        return swap(graph)


def with_settings(gm, tuning: Tuning):
    swap(gm.graph, tuning.new)


def with_unknown_settings(gm, settings):
    assert settings is None
    swap(gm.graph)


def counting(gm):
    return PassResult(gm, swap(gm.graph))


def boxed(gm, example_inputs):
    swap(gm.graph)
    gm.recompile()

    def run(inputs):
        return gm(*inputs)

    run._boxed_call = True
    return run


def runtime(ep):
    swap(ep.graph)
    module = ep.module()
    return lambda *inputs: module(*inputs)


WRONG = {
    "call method": CallStyle(),
    "class with a call method": CallStyle,
    "partial class that needs the program": partial(NeedsProgram, new=aten.sigmoid.default),
    "instance that holds another program": NeedsProgram(None, aten.sigmoid.default),
    "manager that holds the program": Manager,
    "apply method": Matcher(),
    "settings": with_settings,
    "unknown settings": with_unknown_settings,
    "a count in a PassResult": counting,
    "boxed callable": boxed,
    "runtime": runtime,
    "fx pass manager": PassManager([counting]),
}


@pytest.mark.parametrize("form", WRONG)
def test_a_wrong_pass_is_caught_in_each_form(form):
    plan, case, verdict = judged(WRONG[form])
    assert verdict.mismatch.symptom is Symptom.VALUE
    with pytest.raises(AssertionError, match="not close"):
        run_reproducer(plan, case, verdict)


def test_a_class_gets_the_program_that_it_will_edit():
    assert judged(NeedsProgram)[2].status is Status.PASSED


def test_a_count_of_zero_denies_a_change():
    plan, case, verdict = judged(lambda gm: PassResult(gm, 0 * swap(gm.graph, aten.tanh_.default)))
    assert verdict.mismatch.symptom is Symptom.DENIES_CHANGE
    with pytest.raises(AssertionError, match="reports that it didn't"):
        run_reproducer(plan, case, verdict)


def test_settings_that_are_read_and_can_t_be_built_are_a_wrong_call():
    with pytest.raises(fxlab.UsageError, match="reads level from its settings.*functools.partial"):
        judged(lambda gm, settings: settings.level)


@pytest.mark.parametrize("ir", ["export", "core"])
def test_no_pass_meets_the_guards_of_export(ir):
    targets = []
    judged(lambda gm: targets.extend(node.target for node in gm.graph.nodes), ir=ir)
    assert aten.tanh.default in targets
    assert "_guards_fn" not in targets


def test_an_identity_pass_on_torch_s_own_base_class_passes():
    assert judged(_ExportPassBaseDeprecatedDoNotUse(), ir="core")[2].status is Status.PASSED


def without_metadata(ep: ExportedProgram):
    (node,) = ep.graph.find_nodes(op="call_function", target=aten.tanh.default)
    with ep.graph.inserting_before(node):
        node.update_arg(0, ep.graph.call_function(aten.clone.default, node.args))
    return ep


def test_a_returned_program_must_pass_its_verifier():
    plan, case, verdict = judged(without_metadata)
    assert verdict.mismatch.symptom is Symptom.UNVERIFIED
    with pytest.raises(Exception, match="missing val"):
        run_reproducer(plan, case, verdict)


def test_a_wrong_pass_fails_on_a_lifted_sketch_too():
    assert judged(CallStyle, sketch=True)[2].mismatch.symptom is Symptom.VALUE
