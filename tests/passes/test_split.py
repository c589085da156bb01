"""`split_constants`: the two parts, refreshing, and what survives. Soundness is tested together with folding's."""

import copy
import pickle
from pathlib import Path

import pytest
import torch
from torch import nn

from fxlab.passes import split_constants
from fxlab.passes._folding import _split
from fxlab.tracing import trace as fxlab_trace
from tests.passes.folding_support import CAPTURES, Net, X, assert_same, calls, export, trace

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "error::UserWarning")


def make_net():
    return Net(lambda m, x: x @ m.layer(m.w).exp() + m.n, layer=nn.Linear(3, 3))


def test_parts_and_tags():
    net = make_net()
    gm = trace(net)
    code = gm.code
    split = split_constants(gm)
    assert (calls(split.constant_graph), calls(split)) == (["layer", "exp"], ["matmul", "add"])
    torch.testing.assert_close(split.constant_graph(), (net.layer(net.w).exp(),))
    assert [node.name for node in gm.graph.nodes if node.meta["partition"] == "constant"] == ["w", "layer", "exp"]
    assert {node.meta["partition"] for node in split.graph.nodes} == {"main"}
    assert gm.code == code
    assert list(dict(gm.named_buffers())) == ["n"]


@pytest.mark.parametrize("ir", CAPTURES)
def test_refresh_follows_a_weight_update(ir):
    net = make_net()
    split = split_constants(CAPTURES[ir](net))
    stale = split(X)
    with torch.no_grad():
        net.w.mul_(0.5)
    assert torch.equal(split(X), stale)
    split.refresh()
    assert_same(split, net)


def test_refresh_sees_a_replaced_weight_and_recomputes_python_values():
    net = Net(lambda m, x: x.to(m.w.dtype) * m.w.sum().item())
    split = split_constants(trace(net))
    assert calls(split) == ["to", "mul"]
    split.w = net.w = nn.Parameter(torch.ones(2, dtype=torch.float64))
    split.refresh()
    assert_same(split, net)


def test_failed_refresh_keeps_the_old_constants():
    def body(m, x):
        torch._assert(m.w.sum() > 0, "bad weights")
        return x + m.w * 2

    split = split_constants(trace(Net(body)))
    before = split(X)
    split.w = nn.Parameter(-split.w)
    with pytest.raises(AssertionError, match="bad weights"):
        split.refresh()
    assert torch.equal(split(X), before)


@pytest.mark.parametrize("ir", ["fx", "export"])
@pytest.mark.parametrize("assign", [False, True])
def test_state_dict_and_deepcopy(ir, assign):
    net, other = make_net(), make_net()
    split = split_constants(CAPTURES[ir](net))
    clone = copy.deepcopy(split)
    assert split.state_dict().keys() == clone.state_dict().keys() == net.state_dict().keys()
    clone.load_state_dict(other.state_dict(), assign=assign)
    assert_same(clone, other)
    assert_same(split, net)


def test_conversion_recomputes_the_constants():
    net = make_net()
    split = split_constants(trace(copy.deepcopy(net))).double()
    assert torch.equal(split(X.double()), net.double()(X.double()))


def test_train_still_switches_dropout_on():
    net = Net(lambda m, x: x + m.drop(m.w * 2), drop=nn.Dropout(0.5)).eval()
    split = split_constants(trace(net)).train()
    assert_same(split, net.train())


class Keywords(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.ones(3))

    def forward(self, pair, *, gain=1):
        return {"y": (pair[0] + self.w * 2) * gain, "rest": [pair[1], None]}


def test_keywords_defaults_and_structure():
    net, pair, gain = Keywords(), (X, X + 1), torch.tensor(10.0)
    traced = split_constants(torch.fx.symbolic_trace(net))
    torch.testing.assert_close(traced(pair), net(pair))
    for split in (traced, split_constants(torch.export.export(net, (pair,), {"gain": gain}))):
        torch.testing.assert_close(copy.deepcopy(split)(pair, gain=gain), net(pair, gain=gain))


def test_input_checks_of_an_exported_module_survive():
    split = split_constants(export(make_net()))
    with pytest.raises((AssertionError, RuntimeError), match="Guard failed|Expected input"):
        split(torch.ones(5, 3))


def test_nothing_to_split_and_splitting_twice():
    net = Net(lambda m, x: x + m.w)
    split = split_constants(trace(net))
    split.refresh()
    assert split.constant_graph() == ()
    assert split_constants(split) is split
    assert_same(split, net)


def test_options():
    gm = trace(Net(lambda m, x: x + (m.w * 2).exp().repeat(2, 1, 1)))
    assert calls(split_constants(gm, constraint_fn=lambda node: node.target != "exp").constant_graph) == ["mul"]
    assert calls(split_constants(gm, max_bytes=36).constant_graph) == ["mul", "exp"]


def reloaded(module):
    return pickle.loads(pickle.dumps(module))


def on_buffers_and_random_numbers(m, x):
    """FX's own pickling would run all of this once, on load."""
    return x @ (m.w * 2) + (m.n + torch.arange(3)).exp() + torch.rand(3)


@pytest.mark.parametrize("ir", ["aten", "export", "program", "core", "fxlab"])
def test_a_pickled_module_still_refreshes(ir):
    net = Net(on_buffers_and_random_numbers)
    split = split_constants(fxlab_trace(net, X) if ir == "fxlab" else CAPTURES[ir](net))
    loaded = reloaded(reloaded(split))
    assert_same(loaded, net)
    assert loaded.state_dict().keys() == split.state_dict().keys()
    assert calls(loaded.constant_graph) == calls(split.constant_graph)
    with torch.no_grad():
        for tensor in (*net.state_dict().values(), *loaded.state_dict().values()):
            tensor.mul_(0.5)
    loaded.refresh()
    assert_same(copy.deepcopy(loaded), net)


def test_pickling_keeps_the_calling_convention_and_the_input_checks():
    net, pair, gain = Keywords(), (X, X + 1), torch.tensor(10.0)
    loaded = reloaded(split_constants(torch.export.export(net, (pair,), {"gain": gain})))
    torch.testing.assert_close(loaded(pair, gain=gain), net(pair, gain=gain))
    with pytest.raises((AssertionError, RuntimeError), match="Guard failed|Expected input"):
        loaded((X[:1], X), gain=gain)


def test_pickling_keeps_regions_and_child_graphs():
    def body(m, x):
        with torch.no_grad():
            noise = torch.rand(3) + m.w
        with torch.autocast("cpu"):
            return (x + noise) @ (m.w @ m.w)

    net = Net(body)
    for captured in (fxlab_trace(net, X), export(net)):
        assert_same(reloaded(split_constants(captured)), net)


SAVED = Path(__file__).with_name("saved")  # splits of `x * (w * 2)`, with `w` a parameter of two ones


def test_stored_files_open():
    released, current = (torch.load(SAVED / name, weights_only=False) for name in ("unversioned.pt", "format_1.pt"))
    assert released(torch.ones(2)).tolist() == current(torch.ones(2)).tolist() == [2, 2]
    current.load_state_dict({"w": torch.zeros(2)})
    assert current(torch.ones(2)).tolist() == [0, 0]


def test_a_later_format_is_refused():
    with pytest.raises(ValueError, match="format 3"):
        _split.open_saved(3)
