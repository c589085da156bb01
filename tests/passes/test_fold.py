"""What `fold_constants` folds, its options, and what it leaves behind."""

import copy
import io
import subprocess
import sys
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.utils.flop_counter import FlopCounterMode

from fxlab.models import HUGGING_FACE
from fxlab.passes import fold_constants, split_constants
from tests.passes.folding_support import CAPTURES, Net, X, assert_same, assert_sound, callable_of, calls, export, trace

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def scaled(m, x):
    return x + (m.w * 2).exp()


@pytest.mark.parametrize("ir", CAPTURES)
def test_folds_everything_that_depends_only_on_weights(ir):
    def body(m, x):
        values, indices = m.layer(m.w.t()).relu_().sort()
        top, _ = (values * indices).split([1, 2])
        return x + (F.dropout(top, training=False) + torch.tensor([1.0, 2.0, 3.0]) * m.n)

    folded = assert_sound(Net(body, layer=nn.Linear(3, 3)), ir)
    assert calls(folded) == ["add"]
    assert list(folded.state_dict()) == ["_folded0"]


def test_result_says_what_happened():
    gm = trace(Net(lambda m, x: [x.cos(), m.n + 1, scaled(m, x)][-1]))
    result = fold_constants(gm)
    assert result
    assert (result.folded, result.buffers, result.dead) == (("mul", "exp"), {"exp": "_folded0"}, ("cos", "add"))
    assert sorted(result.removed_attributes) == ["n", "w"]
    assert not fold_constants(trace(Net(lambda m, x: [x.cos(), x + m.w][-1])))


def test_python_values_become_literals():
    gm = assert_sound(Net(lambda m, x: x.to(m.w.dtype).reshape(m.w.shape) * m.w.sum().item() + m.w.size(0)), "fx")
    assert calls(gm) == ["to", "reshape", "mul", "add"]
    assert not gm.state_dict()


@pytest.mark.parametrize(("convert", "left"), [("double", ["double"]), ("float", ["mul", "float"])])
def test_only_the_call_that_allocates_a_result_stays(convert, left):
    assert calls(assert_sound(Net(lambda m, x: getattr(m.w.exp() * 2, convert)()), "fx")) == left


def test_input_of_an_active_dropout_is_folded():
    assert calls(assert_sound(Net(lambda m, x: F.dropout(m.w * 2, 0.5)), "fx")) == ["dropout"]


def test_keeps_metadata_and_settles_data_dependent_sizes():
    gm = export(Net(lambda m, x: x.sum() + m.w.nonzero() * 2)).module()
    (before,) = (dict(node.meta) for node in gm.graph.nodes if node.name == "mul")
    fold_constants(gm)
    (node,) = gm.graph.find_nodes(op="get_attr")
    assert node.meta["stack_trace"] == before["stack_trace"]
    assert node.meta["val"].shape == gm._folded0.shape == (9, 2)


def test_names_are_fresh():
    net = Net(lambda m, x: x * m._folded0 + m._folded1(x) + m.w * 2, _folded0=X.clone(), _folded1=nn.Tanh())
    assert list(assert_sound(net, "fx").state_dict()) == ["_folded0", "_folded2"]


def test_folded_module_copies_and_loads():
    net = Net(lambda m, x: x + m.w * m.w + (m.n * 2).expand(3, 3))
    gm = trace(net)
    fold_constants(gm)
    clone = copy.deepcopy(gm)
    clone.load_state_dict({name: torch.zeros(value.shape) for name, value in gm.state_dict().items()})
    assert torch.equal(clone(X), X)
    clone.load_state_dict(gm.state_dict())
    assert_same(clone, net)


@pytest.mark.parametrize("ir", CAPTURES)
def test_the_captured_model_is_not_damaged(ir):
    net = Net(lambda m, x: x @ m.layer.weight + m.layer(m.w) + m.layer.bias * 2, layer=nn.Linear(3, 3))
    reference, captured = copy.deepcopy(net), CAPTURES[ir](net)
    assert fold_constants(captured).removed_attributes
    torch.testing.assert_close(net.state_dict(), reference.state_dict())
    assert_same(net, reference)
    assert_same(callable_of(captured), reference)


def test_folded_program_saves_and_leaves_its_relatives_alone():
    net = Net(scaled)
    program = export(net)
    relative = program.run_decompositions()
    fold_constants(program)
    file = io.BytesIO()
    torch.export.save(program, file)
    for other in (relative, torch.export.load(io.BytesIO(file.getvalue())), program.run_decompositions()):
        assert_same(other.module(), net)


def test_preserved_module_calls_can_still_be_unflattened():
    net = Net(lambda m, x: x + m.layer(m.w * 2), layer=nn.Linear(3, 3))
    program = torch.export.export(net, (X,), preserve_module_call_signature=("layer",))
    fold_constants(program)
    assert_same(torch.export.unflatten(program), net)


def test_constraint_fn_keeps_a_node_and_what_follows_it():
    gm = trace(Net(lambda m, x: x + (m.w * 2).exp().sin()))
    fold_constants(gm, constraint_fn=lambda node: node.target != "exp")
    assert calls(gm) == ["exp", "sin", "add"]


@pytest.mark.parametrize(("refused", "left"), [("exp", ["child"]), ("sin", [])])
def test_constraint_fn_reaches_into_child_graphs(refused, left):
    graph = torch.fx.Graph()
    graph.output(graph.call_method("sum", (graph.call_module("child", (graph.get_attr("w"),)),)))
    gm = torch.fx.GraphModule({"child": torch.fx.symbolic_trace(lambda t: t.exp()), "w": X}, graph)
    fold_constants(gm, constraint_fn=lambda node: node.target != refused)
    assert calls(gm) == [*left, "sum"]


@pytest.mark.parametrize(("fold_constructors", "left"), [(True, ["add"]), (False, ["arange", "mul", "add"])])
def test_constructors(fold_constructors, left):
    program = export(Net(lambda m, x: x + torch.arange(3) * m.w.exp()))
    fold_constants(program, fold_constructors=fold_constructors)
    assert calls(program) == left


@pytest.mark.parametrize(("max_bytes", "stored"), [(144, ["repeat", "sum_1"]), (143, ["mul", "sum_1"]), (0, [])])
def test_size_limit(max_bytes, stored):
    net = Net(lambda m, x: (x + (m.w * 2).repeat(4, 1, 1)) * m.w.repeat(100, 1).sum())
    gm = trace(net)
    assert list(fold_constants(gm, max_bytes=max_bytes).buffers) == stored
    assert_same(gm, net)


@pytest.mark.parametrize("ir", ["fx", "export", "core"])
def test_int8_weights_stay_small(ir):
    folded = assert_sound(Net(lambda m, x: x + m.q.t().to(torch.bfloat16) * 2, q=X.to(torch.int8)), ir)
    assert [buffer.dtype for buffer in folded.buffers()] == [torch.int8]


def test_quantize_folds_and_dequantize_stays():
    import torch.ao.quantization.fx._decomposed

    ops, scheme = torch.ops.quantized_decomposed, (0.1, 0, -128, 127, torch.int8)
    net = Net(lambda m, x: x + ops.dequantize_per_tensor(ops.quantize_per_tensor(m.w, *scheme), *scheme))
    folded = assert_sound(net, "export")
    assert calls(folded) == ["dequantize_per_tensor", "add"]
    assert [value.dtype for value in folded.state_dict().values()] == [torch.int8]


def test_needs_no_quantization_operators():
    script = """
import torch
from fxlab.passes import fold_constants
graph = torch.fx.Graph()
graph.output(graph.call_method("sum", (graph.call_function(torch.exp, (graph.get_attr("w"),)),)))
assert fold_constants(torch.fx.GraphModule({"w": torch.ones(2)}, graph))
assert not hasattr(torch.ops.quantized_decomposed, "dequantize_per_tensor")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "mode",
    [
        FakeTensorMode,
        torch.inference_mode,
        lambda: torch.autocast("cpu", dtype=torch.bfloat16),
        lambda: torch.device("meta"),
        lambda: FlopCounterMode(display=False),
    ],
)
def test_ignores_ambient_modes(mode):
    net = Net(lambda m, x: x + (m.w @ m.w + torch.ones(3)))
    gm = export(net).module()
    with mode() as entered:
        fold_constants(gm)
    assert type(gm._folded0) is torch.Tensor
    assert not gm._folded0.is_inference()
    assert not isinstance(entered, FlopCounterMode) or entered.get_total_flops() == 0
    assert_same(gm, net)


def test_frees_intermediates_as_it_goes(monkeypatch):
    made, alive = [], []

    def counted_sin(t):
        alive.append(sum(ref() is not None for ref in made))
        made.append(weakref.ref(result := torch.sin(t)))
        return result

    def body(m, x):
        t = m.w
        for _ in range(20):
            t = t.sin()
        return x + t

    for max_bytes in (None, 0):
        gm = trace(Net(body))
        with monkeypatch.context() as patch:
            patch.setattr(torch.Tensor, "sin", counted_sin)
            fold_constants(gm, max_bytes=max_bytes)
    assert len(alive) == 40
    assert max(alive) == 1


def test_many_constants_into_one_cat():
    net = Net(lambda m, x: torch.cat([x, *(m.w * i for i in range(300))]))
    assert calls(assert_sound(net, "fx")) == ["cat"]


def snapshot(captured):
    gm = getattr(captured, "graph_module", captured)
    weights = captured.state_dict() if gm is captured else captured.state_dict
    nodes = [(node, node.op, node.args, set(node.users), list(node.meta)) for node in gm.graph.nodes]
    return nodes, len(gm.graph.nodes), gm.code, list(weights), gm.graph.find_nodes(op="get_attr")


@pytest.mark.parametrize("ir", ["fx", "program"])
@pytest.mark.parametrize("stage", ["constraint", "recompile"])
def test_an_exception_leaves_the_graph_as_it_was(ir, stage, monkeypatch):
    def fail(*args, **kwargs):
        raise KeyboardInterrupt

    net = Net(lambda m, x: [x.cos(), scaled(m, x) * m.n.sum().item() + m.w.sin()][-1])
    captured = CAPTURES[ir](net)
    before = snapshot(captured)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        if stage == "recompile":
            patch.setattr(torch.fx.CodeGen, "gen_fn_def", fail)
        fold_constants(captured, constraint_fn=lambda node: stage != "constraint" or node.name != "sin" or fail())
    assert snapshot(captured) == before
    captured.graph.lint()
    assert fold_constants(captured)
    assert_same(callable_of(captured), net)


@pytest.mark.parametrize("function", [fold_constants, split_constants])
def test_bad_input(function):
    gm = trace(Net(scaled))
    with pytest.raises(TypeError, match="not Linear; capture the model first"):
        function(nn.Linear(1, 1))
    with pytest.raises(TypeError, match="constraint_fn"):
        function(gm, constraint_fn=True)
    with pytest.raises(TypeError, match="max_bytes"):
        function(gm, max_bytes="1 MB")
    with pytest.raises(ValueError, match="negative"):
        function(gm, max_bytes=-1)
    del gm.w
    with pytest.raises(AttributeError, match="node 'w' refers to 'w'"):
        function(gm)


@pytest.mark.parametrize("name", HUGGING_FACE)
def test_hugging_face_models(name):
    pytest.importorskip("transformers")
    model, args = HUGGING_FACE[name]()
    for layer in list(model.modules()):
        if isinstance(layer, nn.Conv2d):  # a plain ResNet computes nothing from its weights alone
            nn.utils.parametrizations.weight_norm(layer)
    program = torch.export.export(model, args)
    split = split_constants(program)
    size = len(program.graph.nodes)
    assert fold_constants(program)
    assert len(program.graph.nodes) < size
    with torch.no_grad():
        torch.testing.assert_close(callable_of(program)(*args), model(*args))
        torch.testing.assert_close(split(*args), model(*args))
        for parameter in split.parameters():  # shared with the model
            parameter.mul_(0.9)
        split.refresh()
        torch.testing.assert_close(split(*args), model(*args))
