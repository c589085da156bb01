"""What the passes do on CUDA, as far as fake tensors and a model of its generators can show."""

import pytest
import torch
import torch.nn.functional as F
from torch import fx
from torch._subclasses import FakeTensorMode

from fxlab.passes import fold_constants, propagate_shapes
from tests.passes.test_shapes_strides import graph_calling


def fake_strides(function, *examples):
    """On CUDA tensors laid out as the examples are."""
    with FakeTensorMode():
        args = [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="cuda") for x in examples]
    result = propagate_shapes(graph_calling(function, len(args)), args)
    return (result[0] if isinstance(result, tuple) else result).stride()


@pytest.mark.parametrize(("batch_first", "expected"), [(True, (6, 12, 1)), (False, (30, 6, 1))])
def test_cudnn_writes_a_step_at_a_time(batch_first, expected):
    def lstm(x, state):
        settings = 2, 6, 0, 1, batch_first, 0.0, False, False, [], None
        return torch.ops.aten._cudnn_rnn.default(x, [], 4, state, state, state, *settings)

    assert fake_strides(lstm, torch.ones(2, 5, 4), torch.ones(1, 2 if batch_first else 5, 6)) == expected


def test_only_where_casts_its_operands_first():
    mask, expanded, turned = torch.tensor(True), torch.ones(4, dtype=torch.long).expand(3, 4), torch.ones(4, 3).t()
    where = torch.ops.aten.where.self
    assert fake_strides(where, mask, expanded, turned) == where(mask, expanded, turned).stride() == (4, 1)
    assert fake_strides(torch.ops.aten.add.Tensor, expanded, turned) == (1, 3)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear"])
def test_interpolation_keeps_channels_last_however_few_the_channels(mode):
    def resize(x):
        return F.interpolate(x, size=(6, 7), mode=mode)

    x = torch.ones(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert fake_strides(resize, x) == resize(x).stride()


@pytest.fixture
def start_cuda(monkeypatch):
    """Two GPUs. As with real ones, there are no generators until CUDA starts, and seeding waits until then."""

    def start():
        if not torch.cuda.is_initialized():
            monkeypatch.setattr(torch.cuda, "default_generators", (torch.Generator(), torch.Generator()))
            monkeypatch.setattr(torch.cuda, "_initialized", True)
            for seed, _ in filter(None, torch.cuda._lazy_seed_tracker.get_calls()):
                seed()

    monkeypatch.setattr(torch.cuda, "_initialized", False)
    monkeypatch.setattr(torch.cuda, "default_generators", ())
    monkeypatch.setattr(torch.cuda, "_lazy_seed_tracker", type(torch.cuda._lazy_seed_tracker)())
    monkeypatch.setattr(torch.cuda, "_lazy_init", start)
    monkeypatch.setattr(torch.cuda.random, "device_count", lambda: 2)
    torch.cuda.manual_seed_all(5)
    return start


def draw_on_the_second_gpu(x):
    torch.cuda._lazy_init()
    return x + 0 * torch.rand((), generator=torch.cuda.default_generators[1])


def reseed(x):
    torch.manual_seed(9)
    return x


def gpus_are_as_seeded():
    fresh = torch.Generator().manual_seed(5).get_state()
    return [torch.equal(each.get_state(), fresh) for each in torch.cuda.default_generators] == [True, True]


@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.parametrize(
    ("function", "mode"), [(draw_on_the_second_gpu, "real"), (reseed, "real"), (reseed, "fake"), (torch.sin, "real")]
)
def test_propagation_puts_every_gpus_generator_back(start_cuda, is_running, function, mode):
    if is_running:
        start_cuda()
    propagate_shapes(graph_calling(function, 1), (torch.ones(2),), mode=mode)
    assert torch.cuda.is_initialized() == (is_running or function is draw_on_the_second_gpu)
    start_cuda()
    assert gpus_are_as_seeded()


@pytest.mark.parametrize("is_running", [False, True])
def test_an_operator_that_draws_on_any_gpu_is_not_folded(start_cuda, is_running):
    name = f"fxlab_tests::draws_{is_running}"
    operator = torch.library.custom_op(name, draw_on_the_second_gpu, mutates_args=(), schema="(Tensor x) -> Tensor")
    if is_running:
        start_cuda()
    graph = fx.Graph()
    graph.output(graph.call_method("clone", (graph.call_function(operator._opoverload, (graph.get_attr("w"),)),)))
    assert not fold_constants(fx.GraphModule({"w": torch.ones(2)}, graph))
    assert gpus_are_as_seeded()
