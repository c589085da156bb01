"""State, aliasing, randomness, grad modes and `force_outplace`."""

import copy
import operator
import warnings

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from fxlab.tracing import GuardError, TraceWarning, trace

pytestmark = pytest.mark.filterwarnings("error::fxlab.tracing.TraceWarning")


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(2)
        self.register_buffer("total", torch.zeros(2))
        self.register_buffer("last", torch.zeros(2))
        self.plain = torch.zeros(2)

    def forward(self, x):
        previous = self.last
        self.last = x.mean(0)
        self.total += x.sum(0)
        self.plain = self.plain + 1
        return F.dropout(self.norm(x)) + previous + self.total + self.plain, previous


def test_state_and_randomness_over_repeated_calls():
    module = Stateful()
    traced = trace(module, torch.randn(3, 2))
    assert module.norm.num_batches_tracked == 1
    assert traced.state_dict().keys() == module.state_dict().keys()
    traced = copy.deepcopy(traced)
    for rows in (4, 2, 5):
        x = torch.randn(rows, 2)
        torch.manual_seed(rows)
        actual = traced(x)
        torch.manual_seed(rows)
        torch.testing.assert_close(actual, module(x), rtol=0, atol=0)
        torch.testing.assert_close(
            (traced.last, traced.norm.running_var), (module.last, module.norm.running_var), rtol=0, atol=0
        )


def test_python_state_warns():
    class Counter(nn.Module):
        rows = 0

        def forward(self, x):
            self.rows += x.size(0)
            return x + 1

    module = Counter()
    with pytest.warns(TraceWarning, match="'rows'"):
        traced = trace(module, torch.ones(2))
    assert type(module.rows) is int
    assert traced(torch.ones(1)) == 2


def test_python_state_that_the_program_reads_is_guarded():
    class Stepper(nn.Module):
        step = 0

        def forward(self, x):
            self.step += 1
            return x * self.step

    with pytest.warns(TraceWarning, match="'step'"):
        traced = trace(Stepper(), torch.ones(2))
    with pytest.raises(GuardError, match="'step'"):
        traced(torch.ones(2))


def test_a_tensor_outside_a_module_is_written_in_place():
    state = {"total": torch.zeros(1)}
    traced = trace(lambda x: state["total"].add_(x) * 1, torch.ones(1))
    assert traced(torch.ones(1)) == state["total"] == 2


def test_a_tensor_made_out_of_sight_warns():
    with pytest.warns(TraceWarning, match="out of the tracer's sight"):
        trace(lambda x: x + torch.frombuffer(bytearray(4), dtype=torch.float32), torch.ones(1))


@pytest.mark.parametrize("name", ["weight", "graph", "code", "meta", "class", "0", "a b", 'q"', "é", "_tensor0"])
def test_a_returned_parameter_is_the_parameter(name):
    class Holder(nn.Module):
        def forward(self):
            return self._parameters[name], constant

    module, constant = Holder(), torch.ones(1)
    module._parameters[name] = nn.Parameter(torch.zeros(2))
    traced = trace(module)
    assert traced()[0] is module._parameters[name]
    assert copy.deepcopy(traced)()[1] == 1


def test_an_operator_that_returned_its_argument_may_copy_on_other_inputs():
    def function(x):
        y = x.contiguous()
        y.add_(1)
        return x * 1, y

    traced = trace(function, torch.zeros(2, 2))
    for make in (lambda: torch.zeros(2, 3), lambda: torch.zeros(2, 3).t()):
        torch.testing.assert_close(traced(make()), function(make()))


def test_tensors_made_in_the_program_are_new_on_each_call():
    traced = trace(lambda x: torch.tensor([1.0]).add_(x) + nn.Parameter(x * 2), torch.ones(1))
    assert [traced(torch.full((1,), 2.0)).item() for _ in range(2)] == [7, 7]


def test_seeding_is_repeated():
    def function(x):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(3)
            x = x + torch.rand(1)
        return x + torch.rand(1)

    traced, x = trace(function, torch.ones(1)), torch.zeros(2)
    torch.manual_seed(0)
    actual = traced(x)
    torch.manual_seed(0)
    assert torch.equal(actual, function(x))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.set_grad_enabled(False)])
def test_grad_modes_hold_whatever_the_mode_at_trace_time(mode):
    def function(x):
        with mode():
            y = x * 2
            torch._check(x.size(0) < 3)
        return y, x * 3

    with torch.no_grad():
        traced = trace(function, torch.ones(1))
    x = torch.ones(2, requires_grad=True)
    assert [y.requires_grad for y in traced(x)] == [False, True]
    with pytest.raises(RuntimeError):
        traced(torch.ones(3))
    assert torch.is_grad_enabled()
    with torch.no_grad():
        assert [y.requires_grad for y in traced(x)] == [False, False]


def test_autocast():
    def function(x):
        with torch.autocast("cpu"):
            y = x @ x
        return y, x @ x

    assert [y.dtype for y in trace(function, torch.ones(1, 1))(torch.ones(2, 2))] == [torch.bfloat16, torch.float32]


@pytest.mark.parametrize("reentrant", [False, True])
def test_gradients_through_a_checkpoint(reentrant):
    layer = nn.Linear(2, 2)

    def function(x):
        return checkpoint(layer, x.sin(), use_reentrant=reentrant).sum()

    with warnings.catch_warnings(action="ignore"):  # some versions of checkpoint branch on grad_fn
        traced = trace(function, torch.ones(1, 2, requires_grad=True))
    x, y = (torch.ones(3, 2, requires_grad=True) for _ in range(2))
    traced(x).backward()
    function(y).backward()
    assert torch.equal(x.grad, y.grad)


def test_autograd_inside_the_program():
    traced = trace(lambda x: torch.autograd.grad((x * x).sum(), x)[0], torch.ones(1, requires_grad=True))
    assert traced(torch.tensor([2.0, 3.0], requires_grad=True)).tolist() == [4, 6]


def indexed_write(x):
    y = x.clone()
    y[torch.tensor([1]), :1] += 1
    return y


def stale_view(x):
    y = x * 2
    row = y[0]
    y.add_(1)
    return row


def layout_dependent_view(x):
    y = x.t() * 2
    flat = y.reshape(-1)
    y.mul_(3)
    return flat


def writes(traced):
    return [
        node
        for node in traced.graph.nodes
        if str(node.target).endswith("_") or node.target is operator.setitem or node.kwargs.get("inplace")
    ]


@pytest.mark.parametrize(
    ("function", "kept"),
    [
        (lambda x: (x + 1).mul_(x.double()).relu_(), 0),
        (lambda x: x.clone().eq_(x), 0),
        (lambda x: x.clone().fill_(x.sum()), 0),
        (lambda x: x.clone().copy_(x[0].long()).zero_().uniform_(), 0),
        (lambda x: F.relu(x * 2, inplace=True), 0),
        (indexed_write, 0),
        (lambda x: x.add_(1) * 2, 1),
        (lambda x: x[0].mul_(2) + 1, 1),
        (stale_view, 1),
        (layout_dependent_view, 1),
    ],
)
def test_force_outplace_changes_no_result(function, kept):
    assert writes(trace(function, torch.randn(2, 2)))
    traced = trace(function, torch.randn(2, 2), force_outplace=True)
    assert len(writes(traced)) == kept
    for x in (torch.randn(3, 4), torch.randn(4, 3).t()):
        y = x.clone()
        torch.manual_seed(0)
        actual = traced(x)
        torch.manual_seed(0)
        torch.testing.assert_close((actual, x), (function(y), y), rtol=0, atol=0)
