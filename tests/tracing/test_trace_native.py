"""TorchScript, and other code that works behind Python's back."""

import copy
import ctypes

import pytest
import torch
from torch import nn

from fxlab.passes import fold_constants, propagate_shapes
from fxlab.tracing import GuardError, TraceError, trace
from tests.tracing.helpers import quiet_trace, reloaded, trace_and_warnings

pytestmark = [
    pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript"),
    pytest.mark.filterwarnings("ignore:.*torch.jit"),
]

BODIES = [
    "torch.tensor([x.size(0)])",
    "x + torch.tensor([1.0, 2.0]).sum()",
    "torch.as_tensor(float(y.sum())) * x",
    "x * y.size(0)",
    "x * len(y) + y.numel() + y.dim()",
    "x * y.stride(0)",
    "x * int(y.is_contiguous())",
    "x + 1 if y.is_floating_point() else x - 1",
    "x + 1 if y.dtype == torch.float32 else x - 1",
    "x + 1 if y.requires_grad else x - 1",
    "x + 1 if bool(y.sum() > 0) else x - 1",
    "x + 1 if torch.equal(y, y.abs()) else x - 1",
    "x * y.sum().item()",
    "x * n",
    "x[:n] * (n // 2)",
    "y.size(0) + n",
    "y.shape",
    "y.to(torch.float32)",
    "y.contiguous()",
    "y.unbind(0)",
    "None if y.size(0) > 2 else x",
    "x * sum(torch.jit.annotate(List[float], y.float().flatten().tolist()))",
    "x + torch.rand(1)",
    "torch.stack([x for _ in range(y.size(0))])",
    "torch.jit.wait(torch.jit.fork(torch.neg, x))",
]
X, Y = torch.arange(3.0), torch.ones(2, 2)
OTHER_CALLS = [
    (X + 1, Y * 2),
    (X, -Y),
    (torch.ones(4), Y),
    (X, torch.ones(5, 2)),
    (X, torch.ones(2, 2, 2)),
    (X, Y.t()),
    (X, Y.long()),
    (X, Y.clone().requires_grad_()),
]


def compiled(body):
    return torch.jit.CompilationUnit(f"def f(x, y, n: int):\n    return {body}\n").f


def seeded(function, args):
    torch.manual_seed(0)
    return function(*args)


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("afterwards", [lambda traced: traced, reloaded])
def test_a_scripted_call_is_right_or_warns_and_is_guarded(body, afterwards):
    script = compiled(body)

    def program(x, y):
        result = script(x, y, n=x.size(0))
        return [0] if result is None else [result]

    for _ in range(3):  # lets the executor optimise it
        program(X, Y)
    traced, said = trace_and_warnings(program, (X, Y))
    traced = afterwards(traced)
    torch.testing.assert_close(seeded(traced, (X, Y)), seeded(program, (X, Y)))
    for args in OTHER_CALLS:
        try:
            actual = seeded(traced, args)
        except GuardError:
            assert said
        else:
            torch.testing.assert_close(actual, seeded(program, args), check_stride=True)


def rows(x):
    return torch.tensor([x.size(0)]) + 1


def test_a_call_kept_whole_stays_dynamic_and_takes_fake_tensors():
    script = torch.jit.script(rows)
    traced = trace(lambda x: script(x) * 2, X, strict=True)
    assert traced(torch.ones(5)) == 12
    for each in (traced, reloaded(traced)):
        assert propagate_shapes(each, (X,), mode="symbolic").shape == (1,)
        assert torch.export.export(each, (X,)).module()(X) == 8


def test_a_grad_mode_inside_a_script_holds():
    def halted(x):
        with torch.no_grad():
            y = x * 2
        return y * x

    script, x = torch.jit.script(halted), torch.ones((), requires_grad=True)
    assert torch.autograd.grad(quiet_trace(lambda x: script(x), x)(x), x) == (2,)


class Stepper(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.step = nn.Linear(3, 3), 0

    def forward(self, x):
        self.step += 1
        return self.layer(x) * self.step


@pytest.mark.parametrize("afterwards", [lambda traced: traced, reloaded, copy.deepcopy])
def test_a_scripted_module_keeps_its_state_and_shares_its_weights(afterwards):
    eager = nn.Sequential(Stepper())
    traced = afterwards(trace(nn.Sequential(torch.jit.script(copy.deepcopy(eager[0]))), X, strict=True))
    eager(X)
    for module in (traced, eager):
        nn.init.ones_(module.get_parameter("0.layer.weight"))
    fold_constants(traced)
    for _ in range(2):
        torch.testing.assert_close(traced(X), eager(X))


class History(nn.Module):
    seen: list[torch.Tensor]

    def __init__(self):
        super().__init__()
        self.seen = [torch.zeros(1)]

    def forward(self, x):
        self.seen.append(x)
        return torch.cat(self.seen)


def test_a_scripted_modules_list_grows():
    traced = trace(torch.jit.script(History()), X, strict=True)
    assert [len(traced(X)) for _ in range(2)] == [7, 10]


def test_a_scripted_module_takes_fake_tensors_unless_it_would_keep_them():
    x = torch.ones(2, 1, 4)
    traced = trace(torch.jit.script(nn.TransformerEncoderLayer(4, 1, 4).eval()), x)
    assert propagate_shapes(traced, (x,), mode="fake").shape == x.shape
    with pytest.raises(TraceError, match="Trace the Python"):
        torch.export.export(traced, (x,))
    for module in (History(), Stepper()):
        with pytest.raises(RuntimeError, match="needs real tensors"):
            propagate_shapes(trace(torch.jit.script(module), X), (X,), mode="fake")


def test_a_plain_scripted_module_becomes_operators():
    layer = nn.Linear(3, 2)
    traced = quiet_trace(torch.jit.script(layer), X[None])
    assert traced.graph.find_nodes(op="call_function", target=torch.ops.aten.addmm.default)
    torch.testing.assert_close(reloaded(traced)(X[None] + 1), layer(X[None] + 1))


def through_numpy(x):
    y = torch.zeros(3)
    y.numpy()[0] = 1
    return x + y


def through_a_pointer(x):
    y = torch.empty(3)
    y.fill_(1)
    ctypes.memset(int(y.data_ptr()), 0, 4)
    return x + y[:2].sum()


def like_an_extension(x):
    """C++ code calls operators with no torch function, and fills their results itself."""
    with torch._C.DisableTorchFunction():
        y = torch.empty(3)
        ctypes.memmove(y.data_ptr(), x.data_ptr(), 12)
    return y


@pytest.mark.parametrize("program", [through_numpy, through_a_pointer, like_an_extension])
def test_a_write_that_no_operator_made_is_refused(program):
    with pytest.raises(TraceError, match="calls no torch operator"):
        trace(program, X)
