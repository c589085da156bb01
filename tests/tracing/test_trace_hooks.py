"""Hooks on the backward pass."""

import copy

import pytest
import torch
from torch import nn

from fxlab.passes import fold_constants, propagate_shapes
from fxlab.tracing import TraceError, trace
from tests.tracing.helpers import reloaded

pytestmark = pytest.mark.filterwarnings("ignore:Using a non-full backward hook")


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(3.0))

    def forward(self, x, scale, y):
        return x * self.weight * scale, None, x * y


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.last = Gate(), nn.Tanh()

    def forward(self, x):
        first, _, second = self.gate(x, x.size(0), x.sin())
        return self.last(first / 9) + self.last(second)


def reverse(module, gradients, *_):
    return tuple(None if gradient is None else -2 * gradient for gradient in gradients)


HOOKS = {
    "full": lambda net: net.gate.register_full_backward_hook(reverse),
    "pre": lambda net: net.gate.register_full_backward_pre_hook(reverse),
    "called twice": lambda net: net.last.register_full_backward_hook(reverse),
    "root": lambda net: net.register_full_backward_hook(reverse),
    "deprecated": lambda net: net.last.register_backward_hook(reverse),
    "global": lambda net: nn.modules.module.register_module_full_backward_pre_hook(reverse),
}


def gradients(module):
    x = torch.tensor([0.5, 1.0, 2.0], requires_grad=True)
    return torch.autograd.grad(module(x).sum(), [x, *module.parameters()])


def propagated(traced):
    propagate_shapes(traced, (torch.ones(2, requires_grad=True),), mode="symbolic")
    return traced


@pytest.mark.parametrize("register", HOOKS.values(), ids=HOOKS)
@pytest.mark.parametrize("afterwards", [lambda traced: traced, reloaded, copy.deepcopy, propagated])
@pytest.mark.parametrize("with_gradients", [False, True])
def test_a_modules_backward_hook_runs(register, afterwards, with_gradients):
    net = Net()
    unhooked = gradients(net)
    with register(net):
        with torch.set_grad_enabled(with_gradients):
            traced = afterwards(trace(net, torch.ones(2, requires_grad=with_gradients), strict=True))
        torch.testing.assert_close(gradients(traced), gradients(net))
        assert not torch.equal(gradients(traced)[0], unhooked[0])


def test_a_hook_outlasts_folding_and_can_be_removed():
    net = Net()
    with HOOKS["full"](net):
        traced = trace(net, torch.ones(2))
        fold_constants(traced)
        x = torch.ones(2, requires_grad=True)
        torch.testing.assert_close(torch.autograd.grad(traced(x).sum(), x), torch.autograd.grad(net(x).sum(), x))
    torch.testing.assert_close(torch.autograd.grad(traced(x).sum(), x), torch.autograd.grad(net(x).sum(), x))


@pytest.mark.parametrize(("removes", "expected"), [(False, -2), (True, 2)])
def test_a_tensors_hook_runs_until_it_is_removed(removes, expected):
    def program(x):
        y = x * 2
        handle = y.register_hook(torch.neg)
        if removes:
            handle.remove()
        return y + 0

    x = torch.ones((), requires_grad=True)
    traced = reloaded(trace(program, x, strict=True))
    traced.graph.eliminate_dead_code()
    traced.recompile()
    assert torch.autograd.grad(traced(x), x) == (expected,)


def test_hooks_on_saved_tensors_run():
    def program(x):
        with torch.autograd.graph.saved_tensors_hooks(torch.round, torch.clone):
            y = x * x
        return y * x

    x = torch.tensor(1.25, requires_grad=True)
    assert torch.autograd.grad(reloaded(trace(program, x))(x), x) == torch.autograd.grad(program(x), x)


def test_a_hook_on_an_autograd_node_is_refused():
    def program(x):
        y = x * 2
        y.grad_fn.register_prehook(lambda gradients: (-gradients[0],))
        return y

    with pytest.raises(TraceError, match="grad_fn"):
        trace(program, torch.ones(1, requires_grad=True))
