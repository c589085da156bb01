"""What users do with a trace: save it, propagate shapes through it, export it and compile it."""

import copy
import dataclasses
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.fake_tensor_prop import FakeTensorProp
from torch.nn import functional as F

from fxlab.passes import propagate_shapes
from fxlab.tracing import GuardError, TraceError, trace
from fxlab.tracing._tracer import saving
from tests.tracing.helpers import quiet_trace, reloaded
from tests.tracing.test_trace_dynamic import DYNAMIC, FROZEN, sample

SAVED = Path(__file__).parent / "saved"


def seeded(function, *args):
    torch.manual_seed(0)
    return function(*args)


@pytest.mark.parametrize("function", [*DYNAMIC.values(), *FROZEN.values()], ids=[*DYNAMIC, *FROZEN])
def test_a_loaded_trace_is_the_same_graph(function):
    x = sample(4, 6)
    traced = quiet_trace(function, x)
    loaded = reloaded(traced)
    assert loaded.code == traced.code
    assert [node.meta for node in loaded.graph.nodes] == [node.meta for node in traced.graph.nodes]
    torch.testing.assert_close(seeded(loaded, x), seeded(traced, x), rtol=0, atol=0)


class Everything(nn.Module):
    """`saved/version_1.pt` is its trace on `torch.ones(2, 2)`, after which the fixture was written once."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor([[1.0, 2.0], [3.0, 4.0]]))
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("last", torch.zeros(2), persistent=False)
        self.cache = {"rows": torch.zeros(0, 2)}

    def forward(self, x, scale=2):
        self.calls += 1
        previous, self.last = self.last, x[0, :] ** 2
        self.cache["rows"] = torch.cat([self.cache["rows"], x.detach()])
        with torch.no_grad():
            frozen = x * scale
        with torch.autocast("cpu"):
            rounded = F.linear(x, self.weight)
        y = torch.cond(x.size(0) > 2, torch.sin, torch.cos, (x,)) * frozen + torch.rand(2) + previous
        if x.sum() > 0:
            y = torch.ops.aten.add.Tensor(y, self.cache["rows"].sum() * self.calls)
        return {"y": y, "rounded": rounded}


def behaves_like_everything(loaded):
    eager = Everything()
    with torch.compiler.set_stance("force_eager"):
        eager(torch.ones(2, 2))
        for rows in (3, 2):
            x = torch.arange(2.0 * rows).view(rows, 2).requires_grad_()
            actual, expected = seeded(loaded, x), seeded(eager, x)
            torch.testing.assert_close(actual, expected)
            torch.testing.assert_close(*(torch.autograd.grad(each["y"].sum(), x) for each in (actual, expected)))
    assert loaded.state_dict().keys() == eager.state_dict().keys()
    with pytest.raises(GuardError):
        loaded(-x)


@pytest.mark.parametrize("again", [reloaded, copy.deepcopy, copy.copy, lambda traced: reloaded(copy.deepcopy(traced))])
def test_modes_state_and_randomness_survive(again):
    behaves_like_everything(again(quiet_trace(Everything(), torch.ones(2, 2))))


def test_format_1_loads():
    behaves_like_everything(torch.load(SAVED / "version_1.pt", weights_only=False))


def test_a_trace_saved_before_formats_had_versions_loads():
    loaded = torch.load(SAVED / "unversioned.pt", weights_only=False)
    table = {"a": torch.ones(3), "b": torch.zeros(3)}
    assert loaded(torch.ones(3, 3), table, None)[0].tolist() == [8, 16, 24]
    with pytest.raises(GuardError):
        loaded(torch.ones(3, 3), table, 1)


def test_a_newer_format_is_refused():
    with pytest.raises(TraceError, match="Upgrade"):
        saving.open_saved(saving.VERSION + 1)


def test_a_trace_loads_in_a_process_without_the_models_source(tmp_path):
    traced = quiet_trace(nn.Sequential(Everything()), torch.ones(2, 2))
    torch.save(traced, tmp_path / "trace.pt")
    script = (
        "import torch; loaded = torch.load('trace.pt', weights_only=False); torch.manual_seed(0);"
        "torch.save([loaded(torch.ones(3, 2)) for _ in range(2)], 'results.pt')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = seeded(lambda: [traced(torch.ones(3, 2)) for _ in range(2)])
    torch.testing.assert_close(torch.load(tmp_path / "results.pt"), expected)


def test_a_memory_format_is_saved():
    traced = reloaded(trace(lambda x: x.clone(memory_format=torch.channels_last), torch.ones(1, 2, 2, 2)))
    assert traced(torch.ones(1, 3, 2, 2)).stride() == (12, 1, 6, 3)


class Reverse(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, gradient: -gradient)


def test_an_autograd_function_is_saved_by_name():
    x = torch.ones((), requires_grad=True)
    assert torch.autograd.grad(reloaded(trace(lambda x: Reverse.apply(x), x))(x), x) == (-1,)


def checked(x):
    torch._check_value(x.size(0) > 3, lambda: "too few")
    assert (x > 0).all()
    return x + 1


# Each holds on `GOOD`, and fails on `BAD`, which has the same size.
GOOD, BAD = torch.ones(4, 3), -torch.arange(12.0).view(4, 3)
VALUE_GUARDS = {
    "branch": lambda x: x + 1 if x.sum() > 0 else x,
    "other side": lambda x: x if (x < 0).any() else x + 1,
    "truth of a float": lambda x: x + 1 if x[0, 0] else x,
    "int": lambda x: x * int(x.sum() / 5),
    "float": lambda x: x * float(x.mean()),
    "index": lambda x: x * [1, 2][x[0, 0].long()],
    "item": lambda x: x + 1 if x.sum().item() > 0 else x,
    "truth of an item": lambda x: x + 1 if (x > 0).sum().item() else x,
    "loop": lambda x: sum(x[row] for row in range((x[:, 0] > 0).sum().item())),
    "number of matches": lambda x: x * len(x[x > 0]),
    "equal": lambda x: x + 1 if torch.equal(x, x.abs()) else x,
    "allclose": lambda x: x + 1 if x.allclose(x.abs(), atol=0.1) else x,
    "membership": lambda x: x + 1 if 1 in x else x,
    "numpy": lambda x: x * float(x.numpy().sum()),
    "check": checked,
}
NEED_SYMBOLS = ("item", "truth of an item", "loop", "number of matches")
SIZE_GUARDS = {
    "branch": lambda x: x + 1 if x.size(0) > 3 else x,
    "other side": lambda x: x if x.size(0) % 2 else x + 1,
    "truth": lambda x: x + 1 if x.size(0) - 3 else x,
    "shape": lambda x: x + 1 if x.shape == (4, 3) else x,
    "len": lambda x: x * len(x),
    "float": lambda x: x * float(x.size(0) / 8),
    "parts": lambda x: sum(x.unbind()),
    "tolist": lambda x: x * x[:, 0].long().tolist()[0],
}


def failing_on_torch_2_11(reason):
    return pytest.mark.xfail(torch.__version__ < "2.12", reason=reason, strict=True)


def exported(traced, *args, **options):
    return torch.export.export(traced, args, **options).run_decompositions({}).module()


def compiled(traced, *args, **options):
    torch.compiler.reset()
    return torch.compile(traced, fullgraph=True, backend="aot_eager", **options)


@pytest.mark.parametrize("name", VALUE_GUARDS)
@pytest.mark.parametrize("capture", [exported, compiled])
def test_a_guard_on_a_value_becomes_a_runtime_assert(name, capture, request):
    if (name, capture) == ("item", exported):
        request.applymarker(failing_on_torch_2_11("export's solver refuses any check on a float from data"))
    captured = capture(quiet_trace(VALUE_GUARDS[name], GOOD), GOOD)
    assert torch.equal(captured(GOOD), VALUE_GUARDS[name](GOOD))
    with pytest.raises(RuntimeError, match="when traced|Runtime assertion failed"):
        captured(BAD)


@pytest.mark.parametrize("name", SIZE_GUARDS)
def test_a_guard_on_a_size_holds_with_dynamic_shapes(name):
    traced = quiet_trace(SIZE_GUARDS[name], GOOD)
    automatic = [{0: torch.export.Dim.AUTO}]
    for captured in (exported(traced, GOOD, dynamic_shapes=automatic), compiled(traced, dynamic=True)):
        assert torch.equal(captured(GOOD), traced(GOOD))
        with pytest.raises((RuntimeError, AssertionError)):
            captured(torch.ones(3, 3))


@pytest.mark.parametrize("function", [*VALUE_GUARDS.values(), *SIZE_GUARDS.values()], ids=[*VALUE_GUARDS, *SIZE_GUARDS])
@pytest.mark.parametrize("mode", ["fake", "symbolic"])
def test_shapes_pass_through_guards(function, mode):
    result = propagate_shapes(quiet_trace(function, GOOD), (GOOD,), mode=mode)
    assert result.shape == function(GOOD).shape


@pytest.mark.parametrize("name", [name for name in VALUE_GUARDS if name not in NEED_SYMBOLS])
def test_torchs_own_propagation_passes_through_guards(name):
    traced = quiet_trace(VALUE_GUARDS[name], GOOD)
    mode = torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True)
    assert FakeTensorProp(traced, mode).propagate(GOOD).shape == GOOD.shape
    for tracing_mode in ("real", "symbolic"):
        with pytest.raises(RuntimeError, match="when traced"):
            make_fx(traced, tracing_mode=tracing_mode, _allow_non_fake_inputs=True)(GOOD)(BAD)


def test_a_size_that_breaks_a_guard_is_refused_by_propagation():
    with pytest.raises(RuntimeError, match="GuardError"):
        propagate_shapes(quiet_trace(SIZE_GUARDS["branch"], GOOD), (torch.ones(2, 3),), mode="symbolic")


@dataclasses.dataclass
class Result:
    value: torch.Tensor


class Regions(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Module()
        self.inner.register_buffer("last", torch.zeros(3))

    def forward(self, x, table):
        previous, self.inner.last = self.inner.last, x.detach().sum(0)
        with torch.no_grad(), torch.autocast("cpu"):
            rounded = x @ x.t()
            with torch.enable_grad():
                doubled = x * table["scale"]
        chosen = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        return rounded, doubled + previous + table["bias"], chosen.to(x.device, x.dtype)


NO_REGIONS = failing_on_torch_2_11("dynamo refuses `_enter_autocast`")


@pytest.mark.parametrize("capture", [exported, pytest.param(compiled, marks=NO_REGIONS)])
def test_regions_branches_and_buffers_survive_capture(capture):
    table = {"scale": 2, "bias": torch.ones(3)}
    traced = trace(Regions(), (GOOD, table))
    captured = capture(copy.deepcopy(traced), GOOD, table)
    for x in (BAD, GOOD, GOOD):
        torch.testing.assert_close(captured(x, table), traced(x, table))


@pytest.mark.parametrize("name", ["cond on a value", "nested cond"])
def test_both_branches_of_a_cond_are_kept(name):
    traced = trace(DYNAMIC[name], GOOD)
    assert propagate_shapes(traced, (GOOD,), mode="symbolic").dim() == 2
    for capture in (exported, compiled):
        assert torch.equal(capture(traced, GOOD)(BAD), traced(BAD))


def test_a_compiled_trace_builds_its_results():
    assert compiled(trace(lambda x: Result(x + 1), GOOD))(BAD).value.equal(BAD + 1)


@pytest.mark.parametrize("names", [("c", "e"), ("e", "c")])
def test_export_puts_keywords_in_their_places(names):
    keywords = {name: torch.tensor(float(ord(name))) for name in names}
    traced = trace(lambda a, b=None, c=None, d=1, e=None: a * c - e, (GOOD,), keywords)
    for each in (traced, reloaded(traced), copy.deepcopy(traced)):
        assert torch.export.export(each, (GOOD,), keywords).module()(GOOD, **keywords).equal(GOOD * 99 - 101)


def test_a_trace_is_still_a_graph_module():
    traced = trace(nn.Linear(3, 1), GOOD)
    assert isinstance(traced, fx.GraphModule)
    assert torch.equal(fx.Transformer(traced).transform()(BAD), traced(BAD))
