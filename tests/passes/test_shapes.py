import copy
import operator
import random

import pytest
import torch
import torch.nn.functional as F
from torch import fx, nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.fx.passes.shape_prop import ShapeProp, TensorMetadata

from fxlab.passes import propagate_shapes
from fxlab.tracing import trace
from tests.passes.test_shapes_support import assert_recorded_as_real, capture, small_model

MODES = ["real", "fake", "symbolic"]
every_mode = pytest.mark.parametrize("mode", MODES)


def node_named(gm, name):
    return next(node for node in gm.graph.nodes if node.name == name)


class Busy(nn.Module):
    """Repeated layers, views, writes through views, and state."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))
        self.norm = nn.BatchNorm1d(4)
        self.register_buffer("calls", torch.zeros(2))

    def forward(self, x):
        self.calls.add_(1)
        for layer in self.layers:
            x = layer(x).relu_().t().contiguous().t()
            x[0].mul_(2)
        values, indices = self.norm(F.logsigmoid(x)).max(1)
        return {"values": values, "rest": (indices, x.shape[0] * 2)}


@pytest.mark.parametrize("ir", ["fx", "aten", "export", "core", "dynamo"])
def test_every_ir_and_mode_records_what_a_real_run_gives(ir):
    gm, args = capture(ir, Busy(), (torch.randn(4, 3).t(),))
    for mode in MODES:
        propagate_shapes(gm, args, mode=mode)
        assert_recorded_as_real(gm, args)


@pytest.mark.parametrize("name", ["gpt2", "bert", "resnet"])
def test_hugging_face_models(name):
    gm, args = capture("export", *small_model(name))
    for mode in MODES:
        propagate_shapes(gm, args, mode=mode)
        assert_recorded_as_real(gm, args)


def test_real_metadata_is_pytorchs():
    def f(x):
        return x.contiguous(memory_format=torch.channels_last).split(1), {"a": x[0].mT}, x.size(0)

    ours, theirs, x = fx.symbolic_trace(f), fx.symbolic_trace(f), torch.ones(2, 3, 4, 5)
    ShapeProp(theirs).propagate(x)
    for mode in ("real", "fake"):
        propagate_shapes(ours, (x,), mode=mode)
        for mine, other in zip(ours.graph.nodes, theirs.graph.nodes):
            assert mine.meta.get("tensor_meta") == other.meta.get("tensor_meta")
    assert isinstance(node_named(ours, "x").meta["tensor_meta"], TensorMetadata)


class Writer(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(3, 3), requires_grad=False)
        self.norm = nn.BatchNorm1d(3)
        self.table = nn.Embedding(4, 3, max_norm=0.1)
        self.register_buffer("mean", torch.zeros(3))
        self.register_buffer("var", torch.ones(3))

    def forward(self, x, index):
        x.t_()[0].add_(1)
        self.weight[0].copy_(x[0, :1])
        y = F.batch_norm(x.t(), self.mean, self.var, training=True)
        return self.norm(F.dropout(y) @ self.weight) + self.table(index)


@every_mode
def test_no_input_state_or_random_state_changes(mode):
    gm, args = fx.symbolic_trace(Writer()), (torch.randn(2, 3), torch.tensor([0, 1]))
    before = copy.deepcopy((args, gm.state_dict(), torch.get_rng_state()))
    propagate_shapes(gm, args, mode=mode)
    torch.testing.assert_close((args, gm.state_dict(), torch.get_rng_state()), before, rtol=0, atol=0)
    assert args[0]._version == gm.weight._version == 0


def test_real_mode_returns_what_the_module_would():
    gm, args = fx.symbolic_trace(Writer()), (torch.randn(2, 3), torch.tensor([0, 1]))
    torch.testing.assert_close(propagate_shapes(gm, args), gm(*args))


def test_inputs_that_share_memory_still_do():
    base = torch.zeros(4)
    gm = fx.symbolic_trace(lambda a, b: (a.add_(1), b.nonzero())[1])
    assert propagate_shapes(gm, (base[:3], base[1:])).shape == (2, 1)
    assert not base.any()


def test_a_lazy_module_stays_lazy():
    gm, args = fx.symbolic_trace(nn.Sequential(nn.LazyLinear(3))), (torch.ones(2, 4),)
    assert propagate_shapes(gm, args).shape == (2, 3)
    with pytest.raises(RuntimeError, match="lazy module"):
        propagate_shapes(gm, args, mode="fake")
    assert gm(torch.ones(2, 7)).shape == (2, 3)


def draw(x, generator):
    return x + torch.rand(2, generator=generator) + random.random()


def test_other_random_generators_are_restored():
    graph = fx.Graph()
    graph.output(graph.call_function(draw, (graph.placeholder("x"), graph.placeholder("generator"))))
    generator = torch.Generator()
    before = generator.get_state(), random.getstate()
    propagate_shapes(fx.GraphModule({}, graph), (torch.ones(2), generator))
    assert torch.equal(generator.get_state(), before[0]) and random.getstate() == before[1]


@pytest.mark.parametrize("mode", ["fake", "symbolic"])
def test_a_model_larger_than_memory(mode):
    gm = fx.symbolic_trace(lambda x: (x.expand(2**20, 2**20).clone() + 1).t())
    assert propagate_shapes(gm, (torch.ones(1),), mode=mode).shape == (2**20, 2**20)


@pytest.mark.parametrize("mode", ["fake", "symbolic"])
def test_repeated_calls_are_not_confused(mode):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.ones(3))
            self.pools = nn.ModuleList([nn.MaxPool1d(1), nn.MaxPool1d(2)])

        def forward(self, x, i):
            first, second = x.sin(), x.sin()
            rows = first[0], second[0]
            columns = first[:, 0], second[:, 0]
            rows[1].add_(self.weight)  # now second and its views need gradients, and first doesn't
            turned = x.sin().t_()
            numbers = i + 1, i + 1.0, i + True
            return (
                first + 1,
                second + 1,
                columns[0] * 2,
                columns[1] * 2,
                turned + 1,
                numbers,
                [p(x) for p in self.pools],
            )

    gm, args = fx.symbolic_trace(Net()), (torch.ones(2, 3), torch.ones(2, dtype=torch.bool))
    propagate_shapes(gm, args, mode=mode)
    assert_recorded_as_real(gm, args)


def test_symbolic_values_share_storage_as_real_ones_do():
    gm = fx.symbolic_trace(lambda x: [x.sin().t() for _ in range(3)])
    propagate_shapes(gm, (torch.ones(2, 3),), mode="symbolic")
    storages = [node.meta["val"].untyped_storage()._cdata for node in gm.graph.find_nodes(op="call_method")]
    assert storages[::2] == storages[1::2] and len(set(storages)) == 3


def test_symbolic_sizes_hold_at_other_sizes():
    def f(x, y):
        joined = torch.cat([x, y, x]).sin()
        return F.logsigmoid(joined.t()).reshape(-1, 2), joined.new_zeros(x.shape[0] + 1)

    gm = fx.symbolic_trace(f)
    propagate_shapes(gm, (torch.ones(4, 4), torch.ones(4, 4)), mode="symbolic")
    others = torch.ones(3, 6), torch.ones(7, 6)
    inputs = zip(gm.graph.find_nodes(op="placeholder"), others)
    sizes = {s.node.expr: n for node, other in inputs for s, n in zip(node.meta["val"].shape, other.shape)}
    assert_recorded_as_real(gm, others, lambda s: s if isinstance(s, int) else int(s.node.expr.subs(sizes)))


@pytest.mark.parametrize("mode", ["fake", "symbolic"])
def test_each_read_of_data_gets_its_own_symbol(mode):
    def f(a, b):
        a.add_(1)
        first, again, other = a.nonzero(), a.nonzero(), b.nonzero()
        a.add_(1)
        return first, again, other, a.nonzero()

    first, again, other, later = (
        each.shape[0].node.expr
        for each in propagate_shapes(fx.symbolic_trace(f), (torch.ones(3), torch.ones(3)), mode=mode)
    )
    assert first == again and len({first, other, later}) == 3


def test_cond_records_its_branches_and_merges_their_sizes():
    class Net(nn.Module):
        def forward(self, x):
            return torch.cond(x.sum() > 0, lambda x: x[:2].sin(), lambda x: x[:3].cos(), (x,))

    gm, args = capture("export", Net(), (torch.ones(5),))
    assert propagate_shapes(gm, args).shape == (2,)
    assert isinstance(propagate_shapes(gm, args, mode="symbolic").shape[0], torch.SymInt)
    assert node_named(gm.false_graph_0, "cos").meta["tensor_meta"].shape == (3,)


@every_mode
def test_grad_mode_and_autocast_inside_the_graph(mode):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.ones(3, 3))

        def forward(self, x):
            plain = x @ self.weight
            with torch.no_grad():
                frozen = x @ self.weight
            with torch.autocast("cpu"):
                return plain, frozen, x @ self.weight

    gm, args = capture("dynamo", Net(), (torch.ones(2, 3),))
    outputs = propagate_shapes(gm, args, mode=mode)
    assert [(each.requires_grad, each.dtype) for each in outputs] == [
        (True, torch.float32),
        (False, torch.float32),
        (True, torch.bfloat16),
    ]


@pytest.mark.filterwarnings("ignore:.*quantize")
@every_mode
def test_quantization_parameters(mode):
    def f(x, scales, zeros):
        whole = torch.quantize_per_tensor(x, 0.5, 3, torch.quint8).reshape(-1)
        return whole.dequantize(), torch.quantize_per_channel(x, scales, zeros, 0, torch.qint8)

    gm = fx.symbolic_trace(f)
    propagate_shapes(gm, (torch.ones(2, 3), torch.tensor([0.5, 0.25]), torch.tensor([1, 2])), mode=mode)
    whole, plain, channels = (
        node_named(gm, n).meta["tensor_meta"] for n in ("reshape", "dequantize", "quantize_per_channel")
    )
    assert (whole.dtype, whole.is_quantized, plain.dtype, plain.is_quantized) == (
        torch.quint8,
        True,
        torch.float32,
        False,
    )
    assert whole.qparams == {"qscheme": torch.per_tensor_affine, "scale": 0.5, "zero_point": 3}
    assert channels.qparams == {
        "qscheme": torch.per_channel_affine,
        "scale": [0.5, 0.25],
        "zero_point": [1, 2],
        "axis": 0,
    }


@every_mode
def test_bias_gradient_is_sized_by_the_weight(mode):
    def f(grad, x, weight):
        return torch.ops.aten.convolution_backward.default(
            grad, x, weight, [9], [1], [0], [1], False, [0], 1, [True] * 3
        )

    args = torch.ones(2, 4, 3), torch.ones(2, 2, 3), torch.ones(4, 2, 1)
    assert propagate_shapes(fx.symbolic_trace(f), args, mode=mode)[2].shape == (4,)


def test_adopts_a_given_ambient_or_carried_fake_mode():
    gm, x, fake_mode = (
        fx.symbolic_trace(nn.Sequential(nn.Linear(3, 2), nn.Linear(2, 2), nn.Linear(2, 2))),
        torch.ones(4, 3),
        FakeTensorMode(),
    )
    assert propagate_shapes(gm, (x,), fake_mode=fake_mode).fake_mode is fake_mode
    assert propagate_shapes(gm, (fake_mode.from_tensor(x),)).fake_mode is fake_mode
    with fake_mode:
        assert propagate_shapes(gm, (x,)).fake_mode is fake_mode
    fake = fake_mode.from_tensor(x)
    propagate_shapes(fx.symbolic_trace(lambda x: x.t_()), (fake,))
    assert fake.shape == (4, 3)


def test_an_adopted_shape_env_keeps_its_symbols():
    gm = make_fx(lambda x: x.nonzero() + 1, tracing_mode="symbolic")(torch.ones(3))
    fake, before = node_named(gm, "x_1").meta["val"], node_named(gm, "add").meta["val"].shape[0].node.expr
    assert propagate_shapes(gm, (fake,), mode="symbolic").shape[0].node.expr == before


@every_mode
def test_arguments_bind_as_in_a_call(mode):
    class Net(nn.Module):
        def forward(self, pair, scale, *, shift):
            return {"sum": pair[0] * scale + pair[1] + shift}

    args, kwargs = ((torch.ones(2, 1), torch.ones(3)),), {"shift": torch.ones(4, 1, 1), "scale": torch.ones(1)}
    for gm in (fx.symbolic_trace(Net()), torch.export.export(Net(), args, kwargs).module()):
        assert propagate_shapes(gm, args, kwargs, mode=mode)["sum"].shape == (4, 2, 3)


@every_mode
def test_an_error_names_the_node_and_changes_nothing(mode):
    class Net(nn.Module):
        def forward(self, x, y):
            return x.sin() @ y

    tracer = fx.Tracer()
    tracer.record_stack_traces = True
    gm = fx.GraphModule(Net(), tracer.trace(Net()))
    before = [dict(node.meta) for node in gm.graph.nodes]
    with pytest.raises(RuntimeError, match=r"(?s)'matmul'.*input sin: float32\[.+, .+\].*input y: .*x\.sin\(\) @ y"):
        propagate_shapes(gm, (torch.ones(2, 3), torch.ones(4, 5)), mode=mode)
    assert [node.meta for node in gm.graph.nodes] == before


@every_mode
def test_a_failure_leaves_grad_mode_and_autocast_alone(mode):
    graph = fx.Graph()
    graph.call_function(torch._C._set_grad_enabled, (False,))
    graph.call_function(torch.amp.autocast_mode._enter_autocast, ("cpu",))
    graph.output(graph.call_function(operator.truediv, (1, 0)))
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        propagate_shapes(fx.GraphModule({}, graph), mode=mode)
    assert torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")


@every_mode
def test_a_failure_inside_a_traced_region_leaves_it(mode):
    def f(x, y):
        with torch.autocast("cpu"), torch.inference_mode():
            return x @ y

    gm = trace(f, (torch.ones(2, 2), torch.ones(2, 2)))
    with pytest.raises(RuntimeError, match="matmul"):
        propagate_shapes(gm, (torch.ones(2, 2), torch.ones(3, 3)), mode=mode)
    assert not torch.is_autocast_enabled("cpu") and not torch.is_inference_mode_enabled()


@pytest.mark.parametrize("mode", ["fake", "symbolic"])
@pytest.mark.parametrize(
    ("function", "parts"),
    [
        (lambda x, at: torch.tensor_split(x, at), 3),
        (lambda x, at: x.tensor_split(at, 1), 3),
        (lambda x, at: [x.narrow(0, at[0], 2), x.repeat_interleave(at, 1)], 2),
    ],
)
def test_operators_that_read_their_sizes_from_a_tensor(function, parts, mode):
    results = propagate_shapes(fx.symbolic_trace(function), (torch.ones(6, 2), torch.tensor([1, 2])), mode=mode)
    assert [each.dim() for each in results] == [2] * parts


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda gm, x: propagate_shapes(nn.ReLU(), (x,)), TypeError, "GraphModule"),
        (lambda gm, x: propagate_shapes(gm, x), TypeError, "tuple"),
        (lambda gm, x: propagate_shapes(gm), TypeError, "'x' is missing"),
        (lambda gm, x: propagate_shapes(gm, (x, x)), TypeError, "2 positional"),
        (lambda gm, x: propagate_shapes(gm, (x,), {"y": x}), TypeError, "no input is named 'y'"),
        (lambda gm, x: propagate_shapes(gm, (x,), mode="meta"), ValueError, "'symbolic'"),
        (lambda gm, x: propagate_shapes(gm, (x,), fake_mode=ShapeEnv()), TypeError, "FakeTensorMode"),
        (lambda gm, x: propagate_shapes(gm, (x,), mode="symbolic", fake_mode=FakeTensorMode()), ValueError, "ShapeEnv"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(fx.symbolic_trace(lambda x: x + 1), torch.ones(2))


@pytest.mark.parametrize("mode", ["fake", "symbolic"])
def test_an_lstms_workspace_has_no_made_up_size(mode):
    x = torch.ones(3, 2, 4)
    gm = make_fx(torch.nn.LSTM(4, 6))(x)
    layers = gm.graph.find_nodes(op="call_function", target=torch.ops.aten.mkldnn_rnn_layer.default)
    if not layers:
        pytest.skip("this torch doesn't run LSTMs through oneDNN")
    propagate_shapes(gm, (x,), mode=mode)
    assert isinstance(layers[0].meta["tensor_meta"][3].shape[0], torch.SymInt)


def test_functional_batch_norm_keeps_the_dtype_of_its_statistics():
    def normalise(x, mean, variance):
        return torch.ops.aten._native_batch_norm_legit_functional(x, None, None, mean, variance, True, 0.1, 1e-5)

    args = tuple(torch.ones(shape, dtype=torch.float16) for shape in ((4, 3), (3,), (3,)))
    fakes = propagate_shapes(make_fx(normalise)(*args), args, mode="fake")
    assert [fake.dtype for fake in fakes] == [real.dtype for real in normalise(*args)]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("dim", [0, 2])
def test_weight_norm_has_the_norm_of_a_real_run(dtype, dim):
    def normalise(v, g):
        return torch.ops.aten._weight_norm_interface(v, g, dim)

    args = torch.ones(3, 2, 4, dtype=dtype), torch.ones((1, 1, 4) if dim else (3, 1, 1), dtype=dtype)
    fakes = propagate_shapes(make_fx(normalise)(*args), args, mode="fake")
    assert [(fake.dtype, fake.shape) for fake in fakes] == [(real.dtype, real.shape) for real in normalise(*args)]


def test_a_memory_format_that_holds_only_at_the_examples_sizes_is_not_recorded():
    gm = torch.fx.symbolic_trace(lambda x: torch.nn.functional.avg_pool2d(x, 3).transpose(-1, 0))
    propagate_shapes(gm, (torch.ones(3, 3, 3, 3),), mode="symbolic")
    assert not gm(torch.ones(6, 3, 6, 6)).is_contiguous(memory_format=torch.channels_last)
    assert gm.graph.output_node().args[0].meta["tensor_meta"].memory_format is None


@pytest.mark.parametrize(
    ("fn", "shape", "expected"),
    [
        (lambda x: x[:, :2], (3, 2), None),
        (lambda x: x[:, :2], (3, 4), None),
        (lambda x: x.contiguous(memory_format=torch.channels_last)[:, :2], (3, 2, 4, 5), None),
        (lambda x: x[1:], (3, 2), torch.contiguous_format),
        (lambda x: torch.cat([x, x[:, 1:]], 1).sin().unsqueeze(0), (3, 4), torch.contiguous_format),
        (lambda x: x[:, ::2].clone(), (3, 4), torch.contiguous_format),
        (lambda x: x.contiguous(memory_format=torch.channels_last) + 1, (3, 2, 4, 5), torch.channels_last),
    ],
)
def test_a_symbolic_memory_format_needs_no_gaps_at_any_size(fn, shape, expected):
    gm = torch.fx.symbolic_trace(fn)
    propagate_shapes(gm, (torch.ones(shape),), mode="symbolic")
    assert gm.graph.output_node().args[0].meta["tensor_meta"].memory_format == expected
