"""A trace raises once a Python value that its program read has changed, and not for any other change."""

import copy
import gc
import os
import weakref
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from fxlab.passes import fold_constants, split_constants
from fxlab.tracing import GuardError, TraceError, trace
from tests.tracing.helpers import reloaded

X = torch.arange(6.0).view(2, 3)
OFFSET = 1.0


@dataclass
class Config:
    gain: float = 2.0
    name: str = "net"


class Net(nn.Module):
    negate = False

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(0.5))
        self.spare = nn.Linear(1, 1)
        self.config, self.options, self.scales = Config(), {"shift": 1.0}, [1.0]
        self.activation, self.flag, self.steps = torch.relu, True, 0

    def forward(self, x):
        x = self.activation(self.body(x)) * self.config.gain if self.flag else x
        x = x * self.scales[0] + self.options["shift"] + OFFSET + int(os.getenv("FXLAB_TEST_SHIFT", "0"))
        return -x if self.negate else x


def folded(traced):
    fold_constants(traced)
    return traced


AFTERWARDS = [lambda traced: traced, copy.copy, copy.deepcopy, reloaded, folded, split_constants]


@pytest.mark.parametrize("afterwards", AFTERWARDS)
@pytest.mark.parametrize("training", [True, False])
def test_another_mode_raises_before_anything_is_written(training, afterwards):
    traced = afterwards(trace(Net().train(training), X))
    before = copy.deepcopy(traced.state_dict())
    with pytest.raises(GuardError, match="'body.1' was in (training|eval) mode when traced"):
        traced.train(not training)(X)
    torch.testing.assert_close(traced.state_dict(), before)
    assert traced.train(training)(X).shape == X.shape


def test_the_mode_is_free_if_nothing_reads_it():
    net = nn.Sequential(nn.Linear(3, 3))
    assert torch.equal(trace(net, X).eval()(X), net.eval()(X))


CHANGES = {
    "Net.flag was True when traced, and is now False": lambda net, _: setattr(net, "flag", False),
    "Net.negate": lambda net, _: setattr(net, "negate", True),
    "Net.negate was False": lambda _, patch: patch.setattr(Net, "negate", True),
    "Net.activation": lambda net, _: setattr(net, "activation", torch.tanh),
    "Config.gain": lambda net, _: setattr(net.config, "gain", 3.0),
    "'options'": lambda net, _: net.options.update(shift=2.0),
    "'scales'": lambda net, _: net.scales.insert(0, 2.0),
    "Net.body.2.p": lambda net, _: setattr(net.body[2], "p", 0.1),
    "Net.body.2.training": lambda net, _: net.body[2].train(),
    "Net.body.0.weight": lambda net, _: setattr(net.body[0], "weight", nn.Parameter(torch.ones(3, 3))),
    "Net.body.0 has": lambda net, _: net.body.__setitem__(0, nn.Identity()),
    "Net.body has": lambda net, _: net.body.append(nn.Tanh()),
    "hooks on Net.body.0": lambda net, _: net.body[0].register_forward_hook(lambda *_: None),
    "hooks on Net has": lambda net, _: net.register_full_backward_hook(lambda *_: None),
    "the variable 'OFFSET'": lambda _, patch: patch.setitem(globals(), "OFFSET", 2.0),
    "FXLAB_TEST_SHIFT": lambda _, patch: patch.setenv("FXLAB_TEST_SHIFT", "1"),
}


@pytest.mark.parametrize("message", CHANGES)
def test_a_change_to_what_the_program_read_raises(message, monkeypatch):
    net = Net().eval()
    traced, expected = trace(net, X), net(X)
    outer = trace(lambda x: traced(x), X)
    CHANGES[message](net, monkeypatch)
    for each in (traced, outer, split_constants(traced)):
        with pytest.raises(GuardError, match=message):
            each(X)
    assert torch.equal(copy.copy(traced)(X), expected)


@pytest.mark.parametrize("change", ["flag", "gain"])
def test_attributes_and_closures_are_watched_under_the_compiler_too(change):
    net, gain = Net().eval(), 2.0
    traced = trace(lambda x: net(x) * gain, X)
    torch.compiler.reset()
    compiled = torch.compile(traced, backend="eager", fullgraph=True)
    assert torch.equal(compiled(X), net(X) * 2)
    net.flag, gain = change != "flag", 3.0 if change == "gain" else 2.0
    for each in (traced, compiled):
        with pytest.raises(RuntimeError, match=change):
            each(X)


def test_traces_do_not_share_the_compilers_limit_on_recompilation():
    with torch._dynamo.config.patch(recompile_limit=1):
        for width in (2, 3):
            net = nn.Sequential(nn.Linear(3, width))
            assert torch.equal(torch.compile(trace(net, X), backend="eager", fullgraph=True)(X), net(X))


def test_other_changes_are_free():
    net = Net().eval()
    traced = trace(net, X)
    net.steps, net.note, net.config.name, net.spare = 5, "new", "other", nn.Identity()
    net.config.gain = float("2")
    net.load_state_dict(net.state_dict())
    with FlopCounterMode(display=False):
        assert torch.equal(traced(X), net(X))


def test_a_hook_that_would_never_run_is_refused():
    net = Net().eval()
    traced = trace(net, X)
    with pytest.raises(TraceError, match="Add it before tracing"):
        traced.body.register_forward_hook(lambda *_: None)
    with nn.modules.module.register_module_forward_hook(lambda *_: None), pytest.raises(GuardError, match="global"):
        traced(X)


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_a_scripted_modules_mode_is_guarded():
    net = nn.Sequential(torch.jit.script(nn.Dropout(0.5)))
    with pytest.warns(UserWarning):
        traced = trace(net, X)
    with pytest.raises(GuardError, match="training mode"):
        traced.eval()(X)


def test_format_2_loads_with_its_mode():
    loaded = torch.load(
        Path(__file__).with_name("saved") / "version_2.pt", weights_only=False
    )  # a dropout in eval mode
    assert torch.equal(loaded(X), X)
    with pytest.raises(GuardError, match="eval mode"):
        loaded.train()(X)


def test_a_trace_keeps_no_module_alive():
    net = Net()
    traced, body = trace(net, X), weakref.ref(net.body)
    del net
    gc.collect()
    assert body() is None
    assert traced(X).shape == X.shape
