"""Sketches resemble real captures, speed the search, and decide nothing."""

import random

import pytest
import torch

import fxgen
import fxlab
from fxgen.grow.generation import random_program
from fxgen.strategies import make_settings
from fxgen.toolkit import tensor_inputs
from fxlab.irs.dynamo_sketch import record_torch
from fxlab.irs.export import exported
from fxlab.irs.ir import is_symbolic
from fxlab.irs.table import as_ir
from fxlab.judge.trial import quiet
from tests.engine.support import finding_of, only

aten = torch.ops.aten


def static_programs(count):
    settings, rng = make_settings(symbolic=False, data_dependent=False), random.Random(0)
    programs = (tensor_inputs(random_program(settings, rng, moves=2)) for _ in range(count))
    return [program for program in programs if not is_symbolic(program)]


def operators(gm):
    targets = [str(node.target) for node in gm.graph.nodes if node.op == "call_function"]
    targets = [target.replace("aten.detach.", "aten.alias.") for target in targets]  # torch 2.16 records the latter
    return [target for target in targets if "_assert_tensor_metadata" not in target]


@pytest.mark.parametrize(("ir", "count", "share"), [("export", 30, 0.9), ("aten", 30, 0.9), ("core", 10, 0.6)])
def test_a_sketch_mostly_has_the_operators_of_the_real_capture(ir, count, share):
    programs = static_programs(count)
    with quiet():
        same = [
            operators(as_ir(ir).capture(program, "cpu").gm) == operators(as_ir(ir).sketch.capture(program, "cpu").gm)
            for program in programs
            if all(step.writes is None for step in program.steps) or ir != "core"
        ]
    assert sum(same) >= share * len(same) > 0


@pytest.mark.parametrize("lifted", [False, True])
def test_a_sketch_does_what_its_program_does(lifted):
    for program in static_programs(25):
        sketch = as_ir("export").sketch.capture(program, "cpu", lifted)
        assert isinstance(sketch.graph, torch.export.ExportedProgram) == lifted
        if not (program.example().kwargs or any(step.writes is not None for step in program.steps)):
            fxlab.assert_equivalent(program.module(), sketch.gm, program.example().args, allow="aliasing")


def test_views_share_fake_storage():
    gm = as_ir("export").sketch.route(torch.nn.Flatten(0), [torch.ones(2, 3)], lifted=False)
    source, view = (node.meta["val"] for node in list(gm.graph.nodes)[:2])
    assert view.shape == (6,)
    assert view.untyped_storage()._cdata == source.untyped_storage()._cdata


def negations(gm):
    return gm.graph.find_nodes(op="call_function", target=aten.neg.default)


def is_real(gm):
    return all("stack_trace" in node.meta for node in negations(gm))


def to_multiplication(node, factor):
    node.target, node.args = aten.mul.Tensor, (node.args[0], factor)


FLOAT_NEGATIONS = only("neg", dtypes=[torch.float32])


def test_a_pass_that_fails_only_on_sketches_has_no_finding_and_gets_few(effort):
    def needs_stack_traces(gm):
        for node in negations(gm):
            assert node.meta["stack_trace"]
            to_multiplication(node, -1)

    effort(3)
    result = fxlab.check_pass(needs_stack_traces, FLOAT_NEGATIONS, ir="export", seed=0)
    assert result.fired > 20
    assert 0 < result.sketched < 10


def test_a_bug_that_shows_only_on_the_real_capture_is_found_and_shrunk():
    def wrong_when_real(gm):
        factor = 1 if is_real(gm) else -1
        for node in negations(gm):
            to_multiplication(node, factor)

    assert finding_of(wrong_when_real, FLOAT_NEGATIONS).operators == 1


def test_firing_on_sketches_alone_is_no_pass(effort):
    def fires_on_sketches(gm):
        for node in [] if is_real(gm) else negations(gm):
            to_multiplication(node, -1)

    effort(1)
    with pytest.raises(fxlab.NeverFired) as caught:
        fxlab.check_pass(fires_on_sketches, FLOAT_NEGATIONS, ir="export", seed=0)
    assert caught.value.result.sketched > caught.value.result.tried


@pytest.mark.parametrize(
    ("programs", "ir"),
    [(FLOAT_NEGATIONS, lambda exported: exported), (fxgen.programs(1, 3, ops=["item", "size_arithmetic"]), "export")],
    ids=["own capture step", "no static program"],
)
def test_some_checks_get_no_sketches(programs, ir, effort):
    def annotates(gm):
        gm.graph.output_node().meta["seen"] = True

    effort(1)
    assert fxlab.check_pass(annotates, programs, ir=ir, seed=0).sketched == 0


def test_a_sketch_of_dynamo_follows_tensors_into_lists_and_autocast_regions():
    graph, x = torch.fx.Graph(), torch.ones(2, 2)
    given = graph.placeholder("x")
    region = graph.call_function(torch.amp.autocast_mode._enter_autocast, ("cpu", torch.bfloat16))
    product = graph.call_function(torch.mm, (graph.call_function(torch.cat, ([given, given],)), given))
    graph.call_function(torch.amp.autocast_mode._exit_autocast, (region,))
    graph.output(product)
    net = torch.fx.GraphModule({}, graph)
    (result,) = record_torch(net, [x], []).gm(3 * x)
    torch.testing.assert_close(result, net(3 * x))


def test_a_sketch_of_dynamo_follows_each_result_of_a_layer():
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.GRU(2, 3)

        def forward(self, x):
            return self.layer(x)[1]

    net, x = torch.fx.symbolic_trace(Net()), torch.ones(4, 2)
    weights = list(net.parameters())
    (result,) = record_torch(net, [x], weights).gm(3 * x, *weights)
    torch.testing.assert_close(result, net(3 * x))


def test_a_sketch_of_dynamo_computes_a_parametrized_weight():
    layer = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(2, 2))
    graph, x = torch.fx.Graph(), torch.ones(2)
    graph.output(graph.call_function(torch.mv, (graph.get_attr("layer.weight"), graph.placeholder("x"))))
    net = torch.fx.GraphModule({"layer.weight": layer.weight.detach()}, graph)
    net.layer, weights = layer, list(layer.parameters())
    (result,) = record_torch(net, [x], weights).gm(x, *weights)
    assert torch.equal(result, layer.weight @ x)


def test_a_check_that_named_dims_cannot_express_is_exported_with_automatic_ones():
    class Net(torch.nn.Module):
        def forward(self, x0):
            torch._check((x0.shape[0] < 2) | (x0.shape[0] > 5))
            return x0 + 1

    dims = [{0: ("n0", 2, None, 2, 0), 1: ("n0", 2, None, 1, 0)}]
    assert exported(Net(), (torch.ones(10, 5),), {}, dims).range_constraints
