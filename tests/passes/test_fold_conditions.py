"""A folded or split module raises where its constants would give a wrong result, and only there."""

import copy
import gc
import io
import pickle
import weakref
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.fx._lazy_graph_module import _LazyGraphModule

from fxlab.passes import FoldError, fold_constants, split_constants
from fxlab.tracing import trace as fxlab_trace
from tests.passes.folding_support import CAPTURES, Net, X, callable_of, calls, export, trace

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

IRS = {**CAPTURES, "fxlab": lambda net: fxlab_trace(net, X.clone())}


def folded(captured):
    assert fold_constants(captured)
    return callable_of(captured)


BOTH = pytest.mark.parametrize("transform", [folded, split_constants])


def both_ways(m, x):
    return x * m.w + x * m.w.exp() + m.bias


def biased(body=both_ways):
    return Net(body, bias=nn.Parameter(torch.ones(3)))


@BOTH
@pytest.mark.parametrize("ir", IRS)
def test_only_a_gradient_that_would_pass_through_a_constant_raises(ir, transform):
    net, x = biased(), X.clone().requires_grad_()
    module = transform(IRS[ir](net))
    with pytest.raises(FoldError, match="needs the gradient of"):
        torch.autograd.grad(module(x).sum(), net.w)
    with pytest.raises(FoldError):
        module.forward(x).sum().backward()
    torch.testing.assert_close(*(torch.autograd.grad(each(x).sum(), (x, net.bias)) for each in (module, net)))


@BOTH
def test_a_frozen_weight_raises_only_once_it_trains_again(transform):
    net = biased()
    net.w.requires_grad_(False)
    module = transform(trace(net))
    module(X).sum().backward()
    assert net.bias.grad.tolist() == [3, 3, 3]
    net.w.requires_grad_(True)
    with pytest.raises(FoldError, match="'w'"):
        module(X).sum().backward()


def under_no_grad(m, x):
    with torch.no_grad():
        scale = m.w.exp()
    return x * m.w * scale


@pytest.mark.parametrize("ir", ["export", "fxlab"])
@pytest.mark.parametrize(
    "body", [under_no_grad, lambda m, x: x * m.w * m.w.detach().exp() * (m.w > 0) * m.n.type_as(m.w).sin()]
)
def test_constants_that_pass_no_gradient_leave_training_alone(body, ir):
    net = Net(body)
    module = folded(IRS[ir](net))
    torch.testing.assert_close(*(torch.autograd.grad(each(X).sum(), net.w) for each in (module, net)))


def recompiled(gm):
    gm.recompile()
    return gm


def folded_further(gm):
    fold_constants(gm)
    return gm


@pytest.mark.parametrize(
    "then",
    [copy.copy, copy.deepcopy, lambda gm: pickle.loads(pickle.dumps(gm)), recompiled, folded_further, split_constants],
)
@pytest.mark.parametrize("kind", [torch.fx.GraphModule, _LazyGraphModule])
def test_the_checks_outlive_what_is_done_to_the_module(kind, then):
    net = biased(lambda m, x: x * m.w.exp().sin() + m.bias)
    gm = kind(net, trace(net).graph)
    fold_constants(gm, constraint_fn=lambda node: node.target != "sin")
    for module in (then(gm), gm):
        torch.testing.assert_close(module(X), net(X))
        with pytest.raises(FoldError, match="'w'"):
            module(X).sum().backward()


def test_a_program_keeps_its_checks_when_decomposed_and_has_no_partial_gradient_when_saved():
    program, file = export(biased()), io.BytesIO()
    fold_constants(program)
    with pytest.raises(FoldError):
        copy.deepcopy(program).run_decompositions().module()(X).sum().backward()
    torch.export.save(program, file)
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    assert [name for name, weight in loaded.named_parameters() if weight.requires_grad] == ["bias"]


@pytest.mark.parametrize("name", ["format_2.pt", "folded.pt"])
def test_stored_files_open_with_their_checks(name):
    """A split and a fold of `x.mul_(dropout(w @ w))` in eval mode, with `w` a 2 by 2 parameter of ones."""
    module = torch.load(Path(__file__).with_name("saved") / name, weights_only=False)
    assert module(torch.ones(2, 2)).tolist() == [[2, 2], [2, 2]]
    with pytest.raises(FoldError, match="gradient"):
        module(torch.ones(2, 2)).sum().backward()
    with torch.autocast("cpu"), pytest.raises(FoldError, match="autocast"):
        module(torch.ones(2, 2))


def test_the_checks_keep_no_weight_alive():
    gm = trace(biased(lambda m, x: x.mul_(m.w.exp())))
    weight = weakref.ref(gm.w)
    fold_constants(gm)
    gc.collect()
    assert weight() is None


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_a_folded_module_goes_into_torchscript():
    net = biased()
    gm = folded(trace(net))
    for scripted in (torch.jit.script(gm), torch.jit.trace(gm, X)):
        torch.testing.assert_close(scripted(X), net(X))


def test_a_folded_module_can_be_captured_again():
    net = biased()
    gm = folded(trace(net))
    for again in IRS.values():
        torch.testing.assert_close(callable_of(again(gm))(X), net(X))
    assert not any(buffer.requires_grad for buffer in trace(nn.Sequential(gm)).buffers())
    torch.testing.assert_close(torch.vmap(gm)(X[None]), net(X)[None])


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("then", [lambda gm: gm, copy.deepcopy])
def test_a_compiled_module_runs_and_refuses_the_backward_pass(then, backend):
    net = biased(lambda m, x: x * (m.w @ m.w) + m.bias)
    torch.compiler.reset()
    result = torch.compile(then(folded(trace(net))), backend=backend, fullgraph=True)(X)
    torch.testing.assert_close(result, net(X))
    with pytest.raises(FoldError):
        result.sum().backward()


CAST = {
    "product": lambda m, x: x + m.w @ m.w,
    "composite": lambda m, x: x + torch.einsum("ij,jk->ik", m.w, m.w).float(),
    "module": lambda m, x: x + m.layer(m.w),
}


@BOTH
@pytest.mark.parametrize("ir", ["fx", "program"])
@pytest.mark.parametrize("name", CAST)
def test_autocast_that_would_change_a_constant_raises(name, ir, transform):
    module = transform(IRS[ir](Net(CAST[name], layer=nn.Linear(3, 3))))
    with torch.autocast("cpu"), pytest.raises(FoldError, match="autocast would change"):
        module(X)


def shielded(m, x):
    with torch.autocast("cpu", enabled=False):
        product = m.w @ m.w
    return x @ product


@BOTH
@pytest.mark.parametrize("ir", ["export", "fxlab"])
@pytest.mark.parametrize("body", [shielded, lambda m, x: x @ (m.w.t() * 2).softmax(0)])
def test_autocast_that_changes_no_constant_works(body, ir, transform):
    net = Net(body)
    module = transform(IRS[ir](net))
    with torch.autocast("cpu"):
        torch.testing.assert_close(module(X), net(X), rtol=0, atol=0)


MODAL = {
    "dropout": lambda m, x: x + m.drop(m.w * 2),
    "norm": lambda m, x: x + m.norm(m.w),
    "statistics": lambda m, x: m.norm(x) + m.norm.running_mean * 2,
    "dead": lambda m, x: [m.norm(x), x + m.w * 2][1],
}


def modal(body):
    return Net(body, drop=nn.Dropout(), norm=nn.BatchNorm1d(3)).eval()


@pytest.mark.parametrize("name", MODAL)
def test_another_training_mode_raises_until_it_is_switched_back(name):
    net = modal(MODAL[name])
    gm = folded(trace(net))
    for switched, module in [(gm, gm), (net, gm), (clone := copy.deepcopy(gm), clone)]:
        switched.train()
        with pytest.raises(FoldError, match="was in eval mode"):
            module(X)
        switched.eval()
        torch.testing.assert_close(module(X), net(X))


def test_eval_that_would_hand_out_a_constant_raises():
    gm = folded(trace(modal(lambda m, x: m.drop(m.w * 2)).train()))
    with pytest.raises(FoldError, match="was in training mode"):
        gm.eval()(X)


def test_modules_that_stay_follow_the_mode():
    gm = folded(trace(modal(lambda m, x: m.drop(m.norm(x + m.w * 2)))))
    gm.train()(X)
    assert gm.norm.num_batches_tracked == 1


@BOTH
@pytest.mark.parametrize("ir", IRS)
def test_a_write_through_an_input_that_is_a_weight_raises(ir, transform):
    net = Net(lambda m, x: x.add_(1) * m.table.exp(), table=X.clone())
    module = transform(IRS[ir](net) if ir == "fxlab" else IRS[ir](net, X.clone()))
    assert "exp" not in calls(module)
    torch.testing.assert_close(module(X.clone()), net(X.clone()))
    with pytest.raises(FoldError, match="shares memory with"):
        module(net.table.view(3, 3))


def test_a_weight_may_be_passed_as_an_input_that_is_only_read():
    class Two(Net):
        def forward(self, x, out):
            return out.copy_(x * self.w.exp())

    net = Two(None)
    with torch.no_grad():
        torch.testing.assert_close(folded(trace(net))(net.w, X.clone()), net(net.w, X.clone()))
