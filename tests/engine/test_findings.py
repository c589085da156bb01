"""No finding hides a worse one, each names its trigger, and its script never passes while the bug is there."""

import functools
import json
import runpy
from pathlib import Path

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.passes.infra.pass_base import PassResult

import fxlab
from fxlab.findings import baseline, reproducer
from fxlab.naming import name_of
from fxlab.oracles.settings import settings_of_torch
from tests.engine.support import finding_of, only, reproduce

aten = torch.ops.aten
FLOAT = {"dtypes": [torch.float32]}
NEG = only("neg", **FLOAT)


def retarget(gm, old, new):
    for node in gm.graph.nodes:
        if node.target is old:
            node.target = new


def findings_of(subject, programs, **options):
    with pytest.raises(fxlab.Counterexample) as caught:
        fxlab.check_pass(subject, programs, **{"ir": "fx", "seed": 0} | options)
    return caught.value.result.findings


def often_raises_and_is_rarely_wrong(gm):
    calls = [node for node in gm.graph.nodes if node.op.startswith("call")]
    if len(calls) == 1:
        raise NotImplementedError("too short")
    for node in calls:
        chain = [node, *node.all_input_nodes[:1], *node.all_input_nodes[0].all_input_nodes[:1]]
        if [link.target for link in chain] == [torch.sin, torch.cos, torch.sin]:
            node.target = torch.tan


def test_the_search_goes_on_after_a_mild_finding_and_lists_the_worst_first():
    findings = findings_of(often_raises_and_is_rarely_wrong, only("sin", "cos", **FLOAT), budget=60)
    assert [finding.kind for finding in findings] == ["values", "exception"]


def test_without_a_budget_it_goes_on_for_a_tenth_of_its_effort():
    with pytest.raises(fxlab.Counterexample) as caught:
        fxlab.check_pass(lambda gm: 1 / 0, NEG, ir="fx", seed=0)
    assert caught.value.result.tried == 1 + 960 // 10


def test_a_mild_fault_hides_no_wrong_value_on_the_same_program():
    def denies_a_wrong_change(gm):
        retarget(gm, torch.neg, torch.abs)
        return PassResult(gm, False)

    assert finding_of(denies_a_wrong_change, NEG, ir="fx").kind == "values"


@pytest.mark.parametrize("mode", ["fake tensors", "default dtype", "default device", "grad mode", "autocast"])
def test_global_state_is_put_back_and_reported(mode):
    def leaves_it(gm):
        {
            "fake tensors": lambda: FakeTensorMode(allow_non_fake_inputs=True).__enter__(),
            "default dtype": lambda: torch.set_default_dtype(torch.float64),
            "default device": lambda: torch.set_default_device("meta"),
            "grad mode": lambda: torch.set_grad_enabled(False),
            "autocast": lambda: torch.set_autocast_enabled("cpu", True),
        }[mode]()

    def is_wrong_too(gm):
        retarget(gm, torch.neg, torch.abs)
        leaves_it(gm)

    before, finding = settings_of_torch(), finding_of(leaves_it, NEG, ir="fx")
    assert (finding.kind, finding.caveat) == ("globals", "")
    assert finding_of(is_wrong_too, NEG, ir="fx").kind == "values"
    assert settings_of_torch() == before


def unshifted_softmax(gm):
    for node in gm.graph.find_nodes(op="call_function", target=aten.softmax.int):
        if len(node.args) == 2 and not node.kwargs:
            with gm.graph.inserting_before(node):
                powers = gm.graph.call_function(aten.exp.default, node.args[:1])
                total = gm.graph.call_function(aten.sum.dim_IntList, (powers, [node.args[1]], True))
            node.target, node.args = aten.div.Tensor, (powers, total)


def test_a_gross_loss_of_accuracy_is_a_finding_that_can_be_waived(effort):
    effort(1)
    programs = only("softmax", "mul", **FLOAT)
    finding = finding_of(unshifted_softmax, programs)
    assert (finding.kind, finding.caveat) == ("accuracy", "")
    assert fxlab.check_pass(unshifted_softmax, programs, allow="accuracy", seed=0).less_accurate > 0


def picky(condition):
    def raises_if(gm):
        for node in gm.graph.find_nodes(op="call_function", target=aten.relu.default):
            assert not condition(node.args[0].meta["val"])

    return raises_if


@pytest.mark.parametrize(
    ("condition", "said"),
    [
        (lambda x: x.dtype == torch.float64, "float64["),
        (lambda x: not x.is_contiguous(), "(not contiguous)"),
        (lambda x: any(isinstance(size, torch.SymInt) for size in x.shape), "symbolic in dimension"),
    ],
)
def test_the_inputs_show_what_the_failure_needs_and_nothing_else(condition, said):
    (line,) = finding_of(picky(condition), only("relu", symbolic=True)).inputs
    oddities = ("float64[", "(not contiguous)", "symbolic in dimension")
    assert [line.count(oddity) for oddity in oddities] == [oddity == said for oddity in oddities]
    assert line.endswith("ordinary values")


def test_the_inputs_show_the_kind_of_values():
    def loses_nan(gm):
        retarget(gm, torch.neg, lambda x: -x.nan_to_num(0, torch.inf, -torch.inf))

    assert finding_of(loses_nan, NEG, ir="fx").inputs[0].endswith("values with NaN")


class Configured:
    def __init__(self, aggressive=False):
        self.replaces = aggressive

    def __call__(self, gm):
        if self.replaces:
            retarget(gm, torch.neg, torch.abs)


def swap(old, new):
    def run_swap(gm):
        retarget(gm, old, new)

    return run_swap


def compiles_wrongly(ep: torch.export.ExportedProgram, example_inputs):
    return lambda *args, **kwargs: ep.module()(*args, **kwargs) * 2


@pytest.mark.parametrize(
    ("subject", "ir"),
    [
        (Configured(aggressive=True), "fx"),
        ([swap(torch.absolute, torch.abs), swap(torch.neg, torch.abs)], "fx"),
        (lambda gm: retarget(gm, aten.neg.default, aten.abs.default), lambda exported: exported),
        (compiles_wrongly, "export"),
    ],
    ids=["configured object", "closures", "lambdas on one line", "compiler"],
)
def test_the_script_rebuilds_the_pass(subject, ir, effort):
    effort(1)
    finding = finding_of(subject, only("neg", max_ops=1, **FLOAT), ir=ir)
    assert not finding.caveat
    assert isinstance(reproduce(finding), AssertionError)


TABLE = {}


def from_a_table(gm):
    for old, new in TABLE.items():
        retarget(gm, old, new)
    if TABLE.get("raises"):
        raise KeyError("as told")


def after_a_layer(gm):
    if TABLE and any(node.op in ("get_attr", "call_module") and node.users for node in gm.graph.nodes):
        outputs = gm.graph.output_node()
        with gm.graph.inserting_before(outputs):
            outputs.args = torch.fx.node.map_arg(outputs.args, lambda n: gm.graph.call_function(TABLE[0], (n,)))


@pytest.mark.parametrize(("ir", "operator"), [("fx", "Linear"), ("export", "Linear"), ("aten", "BatchNorm1d")])
def test_where_the_pass_cannot_be_rebuilt_the_script_holds_its_graph(ir, operator, monkeypatch):
    monkeypatch.setitem(TABLE, 0, aten.neg.default)
    finding = finding_of(after_a_layer, only(operator, **FLOAT), ir=ir)
    assert "holds the graph that it produced" in finding.caveat
    assert "after_a_layer(" not in finding.script
    assert "not close" in str(reproduce(finding))


def test_a_script_that_cannot_show_the_failure_says_so_and_fails(monkeypatch):
    monkeypatch.setitem(TABLE, "raises", True)
    finding = finding_of(from_a_table, NEG, ir="fx")
    assert "in a new process it passed" in finding.caveat
    monkeypatch.delitem(TABLE, "raises")
    assert "doesn't show the failure by itself" in str(reproduce(finding))


def test_failing_to_write_a_script_loses_no_finding(monkeypatch):
    monkeypatch.setattr(reproducer, "Script", None)
    finding = finding_of(swap(torch.neg, torch.abs), NEG, ir="fx")
    assert finding.kind == "values" and "fxlab failed to write" in finding.caveat
    with pytest.raises(AssertionError, match="doesn't show the failure"):
        runpy.run_path(finding.path)


def test_a_damaged_stored_finding_is_passed_over_with_the_reason():
    wrong = swap(torch.neg, torch.abs)
    record = Path(finding_of(wrong, NEG, ir="fx").path).with_suffix(".json")
    data = json.loads(record.read_text())
    data["replay"]["program"]["steps"] = 3
    record.write_text(json.dumps(data))
    record.with_name("cut.json").write_text("{")
    with pytest.warns(UserWarning) as caught:
        assert finding_of(wrong, NEG, ir="fx").kind == "values"
    said = "\n".join(str(warning.message) for warning in caught)
    assert "cut.json is damaged" in said and f"{record}: can't read the stored program" in said


def test_an_accepted_finding_is_searched_past(tmp_path, monkeypatch, effort):
    table = {torch.sin: torch.cos}

    def from_table(gm):
        for node in gm.graph.nodes:
            node.target = table.get(node.target, node.target)

    effort(1)
    monkeypatch.setenv("FXLAB_BASELINE", str(path := tmp_path / "accepted.json"))
    programs = only("sin", "exp", **FLOAT)
    baseline.accept(found := findings_of(from_table, programs), path)
    result = fxlab.check_pass(from_table, programs, ir="fx")
    assert list(result.accepted) == [finding.id for finding in found] and result.accepted.total() > 1
    table[torch.exp] = torch.exp2
    assert ["exp" in finding.source for finding in findings_of(from_table, programs)] == [True]
    table.clear()
    assert fxlab.check_pass(from_table, programs, ir="fx", min_fired=0).no_longer_shown == list(result.accepted)


class Named:
    def __init__(self, name):
        self.pass_name = name

    def apply(self, graph):
        pass


def logged(fn):
    def wrapper(gm):
        return fn(gm)

    return wrapper


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (Named("fuse_rms_norm"), "fuse_rms_norm"),
        (Named("fuse_rms_norm").apply, "fuse_rms_norm"),
        (type("<lambda>", (), {})(), "<lambda>"),
        (Named(None).apply, "Named"),
        (logged(functools.partial(retarget, old=1, new=2)), "retarget"),
    ],
)
def test_a_pass_goes_by_its_own_name(given, name):
    assert name_of(given) == name


def stores_constants(gm):
    for node in gm.graph.find_nodes(op="call_function", target=torch.ops.aten.ones.default):
        gm.register_buffer(node.name, torch.ones(node.args[0]))
        node.op, node.target, node.args, node.kwargs = "get_attr", node.name, (), {}


def test_a_reproducer_makes_the_calls_that_left_state_in_the_graph_alone():
    class Net(torch.nn.Module):
        def forward(self, x):
            return torch.ones(3).add_(x).tanh()

    with pytest.raises(fxlab.Counterexample) as caught:
        fxlab.check_pass(stores_constants, ir="aten", around=(Net(), (torch.ones(3),)), seed=0, allow="aliasing")
    finding = caught.value.result.findings[0]
    assert (finding.kind, finding.caveat) == ("values", "")


class Remembering(torch.nn.Module):
    def __init__(self, gm):
        super().__init__()
        self.gm, self.results = gm, []

    def forward(self, x):
        self.results.append(self.gm(x))
        return self.results[0].clone()


def test_a_reproducer_makes_the_first_call_if_the_graph_keeps_it_out_of_sight():
    def remembers(gm):
        return Remembering(gm)

    finding = finding_of(remembers, ir="fx", around=(torch.nn.Sequential(torch.nn.Tanh()), (torch.ones(3),)))
    assert (finding.kind, finding.caveat) == ("values", "")
