"""Programs, hooks, logging, old values, and the calls that a fake run can't answer by itself."""

import io
import logging

import pytest
import torch
from torch import fx, nn
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.shape_prop import _extract_tensor_metadata
from torch.nn.utils import rnn

from fxlab.passes import propagate_shapes, tensor_metadata
from fxlab.passes._shapes.fake import new_fake_mode
from fxlab.testing import wrong_metadata
from fxlab.tracing import trace
from tests.passes.test_shapes_support import assert_recorded_as_real, outline, real_run

every_mode = pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
fake_modes = pytest.mark.parametrize("mode", ["fake", "symbolic"])


def test_tensor_metadata_is_pytorchs_and_adds_no_guard():
    x = torch.ones(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert tensor_metadata(x) == _extract_tensor_metadata(x)
    fake = propagate_shapes(fx.symbolic_trace(lambda x: x[:, :2]), (torch.ones(3, 2),), mode="symbolic")
    guards = list(fake.fake_mode.shape_env.guards)
    assert tensor_metadata(fake).memory_format is None and fake.fake_mode.shape_env.guards == guards
    with pytest.raises(TypeError, match="takes a tensor"):
        tensor_metadata([x])


class Scaling(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(3), requires_grad=False)

    def forward(self, x):
        return x.t() * self.weight.mul_(2)


@every_mode
def test_the_hook_sees_each_node_once(mode):
    gm, seen = fx.symbolic_trace(Scaling()), []
    propagate_shapes(gm, (torch.ones(3, 2),), mode=mode, on_node=lambda node, x: seen.append((node, outline(x))))
    assert seen == [(node, outline(node.meta["tensor_meta"])) for node in gm.graph.nodes]


@every_mode
def test_an_error_of_the_hook_is_the_callers_own_and_changes_nothing(mode):
    gm = fx.symbolic_trace(Scaling())
    with pytest.raises(KeyError):
        propagate_shapes(gm, (torch.ones(3, 2),), mode=mode, on_node=lambda node, _: {"x": 0}[node.name])
    assert not any("tensor_meta" in node.meta for node in gm.graph.nodes)


def test_each_node_is_logged(caplog):
    with caplog.at_level(logging.DEBUG, "fxlab"):
        propagate_shapes(fx.symbolic_trace(lambda x: x.t()), (torch.ones(3, 2),), mode="fake")
    assert "t: float32[2, 3] with strides [1, 2]" in caplog.messages


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 4)
        self.register_buffer("calls", torch.zeros(1), persistent=False)
        self.table = torch.ones(4)

    def forward(self, x, *, scale):
        self.calls.add_(1)
        return {"scaled": self.linear(x) * self.table * scale, "places": x.nonzero() + 1}


def program_of(module):
    sizes = {"x": {0: Dim("batch", max=64)}, "scale": None}
    return torch.export.export(module, (torch.ones(5, 3),), {"scale": torch.ones(1)}, dynamic_shapes=sizes)


@every_mode
@pytest.mark.parametrize("functional", [False, True])
def test_an_exported_program_stays_whole_and_dynamic(mode, functional):
    program, args, kwargs = program_of(Stateful()), (torch.ones(3, 8).t(),), {"scale": torch.ones(1)}
    program = program.run_decompositions({}) if functional else program
    calls = program.constants["calls"].clone()
    assert int(propagate_shapes(program, mode=mode)["scaled"].shape[1]) == 4
    output = propagate_shapes(program, args, kwargs, mode=mode)
    assert output.keys() == {"scaled", "places"} and output["scaled"].requires_grad
    assert program.constants["calls"] == calls
    (x,) = program.graph.find_nodes(op="placeholder", target="x")
    assert x.meta["val"].shape[0].node.expr in program.range_constraints and x.meta["tensor_meta"].stride[0] == 1
    program.validate()
    torch.export.save(program, saved := io.BytesIO())
    assert torch.export.load(saved).module()(torch.ones(2, 3), **kwargs)["places"].shape == (6, 2)


def test_arguments_that_a_program_refuses():
    program = program_of(Stateful())
    with pytest.raises(RuntimeError, match="<= 64"):
        propagate_shapes(program, (torch.ones(65, 3),), {"scale": torch.ones(1)})
    with pytest.raises(TypeError, match="don't fit"):
        propagate_shapes(program, (torch.ones(5, 3),))


def values(gm):
    return [node.meta.get("val") for node in gm.graph.nodes]


@pytest.mark.parametrize("mode", ["real", "fake"])
def test_values_stay_while_they_are_true_and_are_otherwise_made_again(mode):
    gm = make_fx(lambda x: (torch.cat([x, x]).sin(), x.nonzero()), tracing_mode="symbolic")(torch.ones(3, 4))
    x, cat, sin, *_ = gm.graph.nodes
    before = values(gm)
    propagate_shapes(gm, (torch.ones(5, 2),), mode=mode)
    assert all(old is new for old, new in zip(before, values(gm)))

    cat.args = ([x, x, x],)
    propagate_shapes(gm, (torch.ones(5, 2),), mode=mode)
    assert sin.meta["val"].shape[0].node.expr == 3 * before[0].shape[0].node.expr

    propagate_shapes(gm, (torch.ones(5, 2, dtype=torch.float64),), mode=mode)
    assert (sin.meta["val"].shape, sin.meta["val"].dtype) == ((15, 2), torch.float64)
    assert list(sin.next.meta["unbacked_bindings"]) == [sin.next.meta["val"].shape[0].node.expr]


@pytest.mark.filterwarnings("ignore:.*quantize")
def test_a_quantized_value_has_its_dtype():
    gm = fx.symbolic_trace(lambda x: torch.quantize_per_tensor(x, 0.5, 3, torch.quint8).t())
    output = propagate_shapes(gm, (torch.ones(2, 3),), mode="symbolic")
    assert output.dtype == values(gm)[-2].dtype == torch.quint8 and tensor_metadata(output).qparams["scale"] == 0.5


def assert_true_where_known(gm, args):
    def fits(recorded, real):
        if isinstance(real, dict):
            return all(fits(recorded[key], real[key]) for key in real)
        if isinstance(real, list):
            return len(recorded) == len(real) and all(map(fits, recorded, real))
        return recorded is None or real is None or recorded == real

    for node, (real, _) in zip(gm.graph.nodes, real_run(gm, args).values()):
        recorded = outline(node.meta.get("tensor_meta"), lambda size: size if type(size) is int else size.node.hint)
        assert (recorded is None) == (real is None) and fits(recorded, real), node.name


class Packed(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, lengths):
        packed, state = self.layer(rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
        return rnn.pad_packed_sequence(packed, batch_first=True)[0], state


@fake_modes
@pytest.mark.parametrize("layer", [nn.GRU(3, 4), nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2)], ids=str)
def test_packed_sequences(mode, layer):
    args = torch.ones(2, 5, 3), torch.tensor([3, 5])
    gm = trace(Packed(layer), args)
    assert propagate_shapes(gm, args, mode=mode)[0].shape[2] == 4
    assert_true_where_known(gm, args)


@fake_modes
@pytest.mark.parametrize("grad", [True, False])
@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_an_encoder_with_a_padding_mask(mode, grad):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 1)

        def forward(self, x, padding):
            return self.encoder(x, src_key_padding_mask=padding)

    gm, args = fx.symbolic_trace(Net().eval()), (torch.ones(2, 5, 8), torch.arange(5) >= torch.tensor([[5], [3]]))
    with torch.set_grad_enabled(grad):
        propagate_shapes(gm, args, mode=mode)
        assert_recorded_as_real(gm, args)
    assert gm.encoder.use_nested_tensor


@every_mode
def test_a_graph_that_takes_gradients(mode):
    layer, x = nn.Linear(3, 1), torch.ones(2, 3, requires_grad=True)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = layer

        def forward(self, x):
            (force,) = torch.autograd.grad(self.layer(x).tanh().sum(), x, create_graph=True, allow_unused=True)
            force.sum().backward()
            return force

    gm = trace(Net(), (x,))
    x.grad = layer.weight.grad = None
    assert outline(propagate_shapes(gm, (x,), mode=mode))["shape"] == [2, 3]
    assert x.grad is None and layer.weight.grad is None
    assert_recorded_as_real(gm, (x,))


def positives(x):
    array = x.numpy()
    return torch.from_numpy(array[array > 0]), float(array.max())


def doubled_if_large(x):
    return x.repeat(2, 1) if x.sum() > 1 else x.clone()


fx.wrap("positives")
fx.wrap("doubled_if_large")


@fake_modes
def test_a_node_that_needs_data_gets_unknown_sizes(mode):
    gm, x = fx.symbolic_trace(lambda x: (positives(x)[0] + 1, doubled_if_large(x).t())), torch.ones(2, 3)
    outputs = propagate_shapes(gm, (x,), mode=mode)
    assert all(size.node.hint is None for each in outputs for size in each.shape)
    assert_true_where_known(gm, (x,))
    with pytest.raises(RuntimeError, match="positives"):
        propagate_shapes(gm, (torch._subclasses.FakeTensorMode().from_tensor(x),))


@fake_modes
def test_detaching_a_tensor_of_unknown_size(mode):
    gm = fx.symbolic_trace(lambda x, mask: x[mask].t().detach())
    propagate_shapes(gm, (torch.ones(2, 3, requires_grad=True), torch.ones(2, dtype=torch.bool)), mode=mode)
    assert not gm.graph.output_node().meta["tensor_meta"].requires_grad


def test_an_answer_is_not_carried_over_to_other_settings():
    gm = fx.symbolic_trace(lambda x: nn.functional.scaled_dot_product_attention(x, x, x))
    args, backends = (torch.ones(2, 5, 3, 4).transpose(1, 2),), torch.nn.attention.SDPBackend
    for backend in (backends.FLASH_ATTENTION, backends.MATH):
        with torch.nn.attention.sdpa_kernel(backend):
            propagate_shapes(gm, args, mode="fake")
            assert_recorded_as_real(gm, args)


@fake_modes
@pytest.mark.parametrize("hits", [1, 2])
def test_a_rank_that_depends_on_data_is_this_calls(mode, hits):
    gm, args = fx.symbolic_trace(lambda x, mask: x[mask].squeeze(0)), (torch.ones(4, 3), torch.arange(4) < hits)
    assert propagate_shapes(gm, args, mode=mode).dim() == hits
    with pytest.raises(RuntimeError, match="rank depends on"), new_fake_mode() as fakes:
        propagate_shapes(gm, tuple(map(fakes.from_tensor, args)))


def test_a_symbol_that_no_result_gives_is_not_left_unbound():
    gm = fx.symbolic_trace(lambda x, n: (nn.functional.pad(x, (1, n)), x.new_ones(n.item())))
    propagate_shapes(gm, args := (torch.ones(2, 3), torch.tensor(2)), mode="symbolic")
    assert wrong_metadata(gm, args) is None
