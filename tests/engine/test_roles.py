"""A user's own propagator, inserter, tracer and tracker."""

import operator

import pytest
import torch

import fxlab
from fxlab.passes import insert_runtime_asserts, propagate_shapes
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan
from tests.engine.support import finding_of, only, reproduce, result_after, search_for

pytestmark = pytest.mark.filterwarnings("ignore")


def propagates(gm, args):
    propagate_shapes(gm, tuple(args), mode="symbolic")


def writes_only_val(gm, args):
    propagates(gm, args)
    for node in gm.graph.nodes:
        node.meta.pop("tensor_meta", None)


def keeps_what_is_there(gm, args):
    if not any("tensor_meta" in node.meta for node in gm.graph.nodes):
        propagate_shapes(gm, tuple(args))


def calls_every_size_unknown(gm, args):
    writes_only_val(gm, args)
    for node in gm.graph.nodes:
        if node.op.startswith("call") and (value := node.meta["val"]).dim() == 1:
            node.meta["val"] = value.new_empty(value.fake_mode.shape_env.create_unbacked_symint())


def inserts(gm):
    insert_runtime_asserts(gm)


def makes_bounds_loose(gm):
    insert_runtime_asserts(gm)
    for node in gm.graph.find_nodes(op="call_function", target=operator.gt):
        node.target = operator.ge


def leaves_out_input_sizes(gm):
    insert_runtime_asserts(gm)
    for node in gm.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_scalar.default):
        if node.args[0].meta["val"].node.has_hint():
            gm.graph.erase_node(node)


@pytest.mark.parametrize(
    "subject",
    [
        fxlab.Subject(propagates, role="propagator", irs="fx"),
        fxlab.Subject(writes_only_val, role="propagator", irs="fx"),
        fxlab.Subject(inserts, inserts_asserts=True),
    ],
    ids=repr,
)
def test_a_right_subject_passes_and_its_control_is_refuted(subject):
    result = result_after(search_for(subject), 8)
    assert not result.findings and not result.inconclusive
    assert result.controls.refuted and result.reached


@pytest.mark.parametrize(
    ("broken", "programs", "reason"),
    [
        (keeps_what_is_there, only("neg", symbolic=True), "has shape"),
        (calls_every_size_unknown, only("neg", max_ops=1), "depends on no data"),
    ],
)
def test_a_wrong_propagator_is_shrunk_and_reproduced(broken, programs, reason):
    finding = finding_of(fxlab.Subject(broken, role="propagator"), programs, ir="fx")
    assert (finding.kind, finding.operators, finding.caveat) == ("metadata", 1, "")
    assert reason in str(reproduce(finding))


@pytest.mark.parametrize("broken", [makes_bounds_loose, leaves_out_input_sizes])
def test_a_wrong_inserter_is_caught_with_no_hint(broken):
    finding = finding_of(fxlab.Subject(broken, inserts_asserts=True), allow="health")  # it leaves stale values too
    assert (finding.kind, finding.ir, finding.caveat) == ("checks", "aten", "")
    assert finding.operators <= 4 and "the graph returns" in str(reproduce(finding))


@pytest.mark.parametrize("role", ["propagator", "inserter", "tracer", "tracker"])
def test_a_command_gives_a_plain_function_its_role(role):
    subject = make_plan(fxlab.Subject(propagates, name="mine", refusals=KeyError), CheckOptions(role=role)).subject
    assert (subject.role, subject.name, subject.contract.refusals) == (role, "mine", (KeyError,))
    assert type(subject) is type(fxlab.Subject(propagates, role=role))


def test_a_wrong_role_is_refused():
    with pytest.raises(fxlab.UsageError, match="unknown role 'shapes'; choose from pass, inserter, propagator"):
        fxlab.Subject(propagates, role="shapes")
    with pytest.raises(fxlab.UsageError, match="inserts_asserts is for a pass"):
        fxlab.Subject(propagates, role="tracer", inserts_asserts=True)
    with pytest.raises(fxlab.UsageError, match="has the role tracer, and can't be checked as tracker"):
        make_plan("fxlab-trace", CheckOptions(role="tracker"))
