"""Hosts that a project describes, and what fxlab works out when there is none."""

import copy
import sys

import pytest
import torch
from torch import fx, nn

import fxlab
from fxlab.judge.verdict import Status
from fxlab.oracles.mismatch import Symptom
from fxlab.search.fixed_programs import _stack
from tests.engine.support import judged, run_reproducer, search_for

aten = torch.ops.aten
PROJECT = """
import torch

import fxlab


class Swap:
    def __init__(self, old, new):
        self.old, self.new = old, new

    def rewrite(self, gm, level):
        for node in gm.graph.find_nodes(op="call_function", target=self.old):
            node.target = self.new


class First(Swap): ...
class Second(Swap): ...
class Third(Swap): ...


aten = torch.ops.aten
SWAPS = {First: (aten.tanh, aten.sin), Second: (aten.sin, aten.cos), Third: (aten.cos, aten.tanh)}


class Chip(fxlab.Host):
    def claims(self, a_pass):
        return a_pass in SWAPS

    def irs(self, a_pass):
        return ["export"]

    def build(self, a_pass, program):
        return a_pass(*(packet.default for packet in SWAPS[a_pass]))

    def run(self, a_pass, program):
        return a_pass.rewrite(program, level=2)

    def pipeline(self):
        return list(SWAPS)


def negative(gm):
    for node in gm.graph.find_nodes(op="call_function", target=aten.neg.default):
        node.target = aten.negative.default


def fussy(gm):
    raise KeyError("val")


class Small(fxlab.Host):
    def irs(self, a_pass):
        return ["export"]

    def operators(self):
        return [aten.linear, "tanh", "neg"]

    def next_stage(self, program):
        assert not program.graph.find_nodes(op="call_function", target=aten.negative.default), "no such kernel"
"""


def calling(code, shape=(2, 3)):
    return _stack(shape, ["nn.Identity()"], code.replace("x", "<v0>(<v1>)", 1))


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "chip.py").write_text(PROJECT)
    yield lambda text, **how: (tmp_path / "pyproject.toml").write_text(text, **how)
    sys.modules.pop("chip", None)


def test_a_host_builds_and_calls_a_pass_after_the_earlier_ones_of_its_pipeline(configure):
    configure('[tool.fxlab]\nhost = "chip.py:Chip"')
    plan, case, verdict = judged("chip.py:Second", calling("x.sin()"))
    assert [form.cls.__name__ for form in plan.subject.setup] == ["First"]
    assert verdict.mismatch.symptom is Symptom.VALUE and plan.aim.main_file.endswith("chip.py")
    with pytest.raises(AssertionError, match="not close"):
        run_reproducer(plan, case, verdict)
    assert search_for("chip.py:negative").plan.subject.host.name == "torch"


def test_a_host_s_next_stage_judges_the_result(configure):
    configure('[tool.fxlab]\nhost = "chip:Small"')
    plan, case, verdict = judged("chip.py:negative", calling("x.neg()"))
    assert verdict.mismatch.kind == "next-stage"
    with pytest.raises(AssertionError, match="no such kernel"):
        run_reproducer(plan, case, verdict)
    assert not judged("chip.py:negative", calling("x.negative().neg()"))[2].failed
    assert not judged("chip.py:negative", calling("x.neg()"), allow="next-stage")[2].failed


@pytest.mark.parametrize(("code", "exemption"), [("x.tanh()", ""), ("x.cosh()", "foreign-operator")])
def test_a_pass_may_raise_on_an_operator_that_its_backend_doesn_t_take(configure, code, exemption):
    configure('[tool.fxlab]\nhost = "chip:Small"')
    assert judged("chip.py:fussy", calling(code))[2].mismatch.exemption == exemption


CONTRACTS = """
[tool.fxlab.passes."*"]
irs = ["aten"]
finite = true
[tool.fxlab.passes."chip:fussy"]
refusals = ["KeyError"]
finite = false
tolerance = { rtol = 0.5 }
"""


@pytest.mark.parametrize("how", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_a_project_states_each_pass_s_contract(configure, how):
    configure(CONTRACTS, **how)
    plan, _, verdict = judged("chip.py:fussy")
    assert (plan.ir_names, plan.settings.finite, verdict.status) == ("aten", False, Status.SKIPPED)
    assert search_for("chip.py:negative").plan.settings.finite
    assert not search_for("chip.py:negative", finite=False).plan.settings.finite
    assert not search_for("torch-dce").plan.settings.finite


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[tool.fxlab", "as TOML"),
        ("[tool.fxlab]\nfinite = true", "and not finite"),
        ("[tool.fxlab]\nhost = 3", "takes text"),
        ('[tool.fxlab]\nhost = "chop"', "unknown host 'chop'"),
        ('[tool.fxlab]\nhost = "chip:Swap"', "isn't a subclass of fxlab.Host"),
        ('[tool.fxlab]\npasses = ["a"]', "a table for each pass"),
        ("[tool.fxlab.passes.other]\nfinit = true", "Did you mean finite"),
        ('[tool.fxlab.passes.negative]\nallow = "value"', "allow doesn't take 'value'"),
        ("[tool.fxlab.passes.negative]\nprecondition = 3", "precondition takes a function"),
    ],
)
def test_a_wrong_table_is_refused_with_its_file(configure, text, complaint):
    configure(text)
    with pytest.raises(fxlab.UsageError, match=f"pyproject.toml.*{complaint}"):
        search_for("chip.py:negative")


def test_the_command_says_where_a_description_is_wrong(configure, tmp_path, capsys):
    import typer

    from fxlab.cli.host import host

    configure('[tool.fxlab]\nhost = "chip:Small"')
    with pytest.raises(typer.Exit) as ended:
        host(None, ["chip.py:negative", "chip.py:First"])
    said = capsys.readouterr().out
    assert ended.value.exit_code == 1 and "ok     negative on export" in said and "FAILED First" in said


def drops_batch_norm(gm):
    return [node for node in gm.graph.nodes if node.op == "call_module" and isinstance(gm, nn.BatchNorm2d)] and None


def reads_values(gm):
    return [node.meta["val"] for node in gm.graph.nodes] and None


@pytest.mark.parametrize(
    ("given", "irs"),
    [
        (drops_batch_norm, "fx, export"),
        (reads_values, "export, core, aten"),
        (lambda gm: gm.graph.eliminate_dead_code(), "export, fx, core, aten"),
        (lambda exported_program: None, "export, core"),
    ],
)
def test_the_plausible_irs_follow_from_a_pass_s_code(given, irs):
    plan = search_for(given).plan
    assert (plan.ir_names, plan.irs_are_guesses) == (irs, True)


def for_lifted_graphs(operands):
    def rewrite(gm):
        assert not gm.graph.find_nodes(op="get_attr")
        for node in gm.graph.find_nodes(op="call_function", target=aten.linear.default):
            node.args = node.args[:operands]
        for node in gm.graph.find_nodes(op="call_function", target=aten.tanh.default):
            node.target = aten.tanh_.default

    return rewrite


def test_a_pass_that_needs_a_lifted_graph_is_not_blamed_for_being_given_a_module():
    verdict = judged(for_lifted_graphs(3))[2]
    assert (verdict.status, verdict.fired, verdict.takes) == (Status.PASSED, True, ("lifted gm",))
    assert judged(for_lifted_graphs(3), ir="export")[2].failed


def test_but_what_it_gets_wrong_there_is_found():
    plan, case, verdict = judged(for_lifted_graphs(2))
    assert verdict.mismatch.symptom is Symptom.VALUE
    with pytest.raises(AssertionError, match="not close"):
        run_reproducer(plan, case, verdict)


def through_numpy(x):
    return torch.from_numpy(x.detach().numpy().__neg__())


def negates_in_numpy(gm):
    for node in gm.graph.find_nodes(op="call_function", target=aten.neg.default):
        node.target = through_numpy


def test_a_result_that_can_t_be_exported_again_is_a_finding():
    plan, case, verdict = judged(negates_in_numpy, calling("x.neg()"))
    assert verdict.mismatch.kind == "next-stage"
    with pytest.raises(RuntimeError, match="numpy"):
        run_reproducer(plan, case, verdict)


def retargets(old, new):
    def rewrite(gm):
        for node in gm.graph.find_nodes(op="call_function", target=old):
            node.target, node.kwargs = new, {}

    return rewrite


@pytest.mark.parametrize(
    ("old", "new", "code", "problem"),
    [
        (aten.contiguous.default, aten.clone.default, "x.t().contiguous() + 1", "records the strides"),
        (aten.clone.default, aten.alias.default, "x.clone() + 1", "is a view of its operand"),
    ],
)
def test_a_new_node_must_record_its_layout_truly(old, new, code, problem):
    plan, case, verdict = judged(retargets(old, new), calling(code))
    assert problem in verdict.mismatch.message
    with pytest.raises(AssertionError, match=problem):
        run_reproducer(plan, case, verdict)


class VendoredModule(nn.Module):
    """As far from torch's classes as a package's own copy of FX is."""

    def __init__(self, gm):
        super().__init__()
        self._modules, self.graph = gm._modules, copy.deepcopy(gm.graph)
        self.graph.owning_module = None
        self.recompile()

    def recompile(self):
        self.forward = fx.GraphModule(self, copy.deepcopy(self.graph)).forward


def vendored_trace(model):
    return VendoredModule(fx.symbolic_trace(model))


def skips_tanh(gm):
    assert isinstance(gm, VendoredModule)
    for node in gm.graph.find_nodes(op="call_method", target="tanh"):
        node.target = "clone"


def test_a_capture_step_may_give_a_vendored_graph():
    plan, case, verdict = judged(skips_tanh, calling("x.tanh()"), ir=vendored_trace)
    assert verdict.mismatch.symptom is Symptom.VALUE and verdict.rewritten == ("tanh",)
    with pytest.raises(AssertionError, match="not close"):
        run_reproducer(plan, case, verdict)
    assert judged(skips_tanh, calling("x.sin()"), ir=vendored_trace)[2].status is Status.PASSED


def test_an_exported_module_s_refusal_to_change_its_mode_is_no_finding():
    assert judged(lambda model: model.eval())[2].status is Status.SKIPPED
