"""`fx.Interpreter` and export run a graph without calling `forward`, and the module's checks hold there too."""

import copy

import pytest
import torch
from torch import fx, nn

from fxlab.passes import FoldError
from fxlab.tracing import GuardError
from tests.passes.folding_support import Net, X, trace
from tests.passes.test_fold_conditions import BOTH, IRS, biased

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def interpreted(module, *args):
    return fx.Interpreter(module).run(*args)


def exported(module, *args):
    return torch.export.export(module, args).module()(*args)


ROUTES = pytest.mark.parametrize("run", [interpreted, exported])


@BOTH
@pytest.mark.parametrize("ir", IRS)
def test_an_interpreter_gives_no_partial_gradient(ir, transform):
    net, x = biased(), X.clone().requires_grad_()
    module = transform(IRS[ir](net))
    with pytest.raises(FoldError, match="needs the gradient of"):
        torch.autograd.grad(interpreted(module, x).sum(), net.w)
    with pytest.raises(FoldError):
        interpreted(copy.deepcopy(module), x).sum().backward()
    results = interpreted(module, x), net(x)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), (x, net.bias)) for each in results))


@BOTH
def test_a_result_that_needs_no_constant_trains_under_an_interpreter(transform):
    net = Net(lambda m, x: (x * m.w.exp(), x * m.w, x + 1))
    _, direct, plain = interpreted(transform(trace(net)), X)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), net.w) for each in (direct, X * net.w)))
    assert not plain.requires_grad


@BOTH
@pytest.mark.parametrize("wrap", [lambda module: module, nn.Sequential])
def test_an_export_gives_no_partial_gradient(wrap, transform):
    net = biased()
    module = transform(trace(net))
    result = exported(wrap(module), X)
    torch.testing.assert_close(result, net(X))
    result.sum().backward()
    assert module.w is net.w and net.w.grad is None and net.bias.grad is not None


@BOTH
@ROUTES
def test_autocast_that_would_change_a_constant_raises(run, transform):
    module = transform(trace(Net(lambda m, x: x + m.w @ m.w)))
    with torch.autocast("cpu"), pytest.raises(FoldError, match="autocast"):
        run(module, X)


@BOTH
def test_a_write_through_an_input_that_is_a_weight_raises(transform):
    net = Net(lambda m, x: x.add_(1) * m.table.exp(), table=X.clone())
    module = transform(trace(net))
    torch.testing.assert_close(interpreted(module, X.clone()), net(X.clone()))
    with pytest.raises(FoldError, match="shares memory with"):
        interpreted(module, net.table)


@ROUTES
def test_a_trace_refuses_another_mode_and_a_changed_attribute(run):
    net = Net(lambda m, x: m.drop(x) * m.scale, drop=nn.Dropout(), scale=2).eval()
    traced = IRS["fxlab"](net)
    torch.testing.assert_close(run(traced, X), X * 2)
    with pytest.raises(GuardError, match="mode"):
        run(traced.train(), X)
    net.scale = 3
    with pytest.raises(GuardError, match="scale"):
        run(traced.eval(), X)
