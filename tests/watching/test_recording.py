"""What watching sees of a pass, and that the pass's callers see nothing of it."""

import inspect
import random
import sys
from contextlib import contextmanager
from unittest import mock

import pytest
import torch
from torch import fx
from torch._inductor.compile_fx import compile_fx
from torch.fx.passes.infra.pass_base import PassBase, PassResult

from fxlab.hosts.inductor.routes import without_code
from fxlab.watching.hooks import Hooks
from fxlab.watching.recording import GraphRecorder
from fxlab.watching.setups import setups_of
from fxlab.watching.targets import targets_of
from tests.engine.support import result_after, search_for

pytestmark = pytest.mark.filterwarnings("ignore")


class Scaling(PassBase):
    def __init__(self, factor=2):
        self.factor, self.runs = factor, 0

    def call(self, gm):
        self.runs += 1
        if self.factor is None:
            raise NotImplementedError("no factor")
        for node in gm.graph.find_nodes(op="call_method", target="relu"):
            node.target = "tanh"
        return PassResult(gm, True)


class Derived(Scaling):
    pass


def strip(gm, example_inputs=None, *, level=1):
    return gm


def graph(function=lambda x: x.relu() + 1):
    return fx.symbolic_trace(function)


@contextmanager
def watching(name):
    recorder = GraphRecorder(targets_of(f"{__file__}:{name}"))
    recorder.hooks.switch(on=True)
    try:
        yield recorder.records[0]
    finally:
        recorder.hooks.switch(on=False)


def test_a_hooked_function_takes_its_arguments_as_before():
    cell = 10

    def function(a, b=2, /, c=3, *rest, d, e=5, **more):
        return cell, a, b, c, rest, d, e, more

    calls, code, hooks = [], function.__code__, Hooks()
    before = inspect.signature(function), inspect.getsource(function), dict(vars(function))
    hooks.add(function, lambda fn, args, kwargs: calls.append(args) or fn(*args, **kwargs))
    hooks.switch(on=True)
    assert function(1, d=4, b=0) == (10, 1, 2, 3, (), 4, 5, {"b": 0})
    cell = 11
    assert function(1, 2, 3, 4, d=0)[::4] == (11, (4,))
    with pytest.raises(TypeError, match="function.* missing 1 required keyword-only argument: 'd'"):
        function(1)
    assert (inspect.signature(function), inspect.getsource(function), vars(function)) == before
    hooks.switch(on=False)
    assert (function.__code__, len(calls)) == (code, 2)


def test_a_test_sees_the_same_class_results_errors_and_random_state():
    members, gm = dict(vars(Scaling)), graph(lambda x: torch.dropout(x, 0.5, True).relu())
    state = torch.get_rng_state(), random.getstate()
    with watching("Scaling") as record:
        assert dict(vars(Scaling)) == members and vars(sys.modules[__name__])["Scaling"] is Scaling
        assert Scaling()(gm).graph_module is gm
        with pytest.raises(NotImplementedError, match="no factor"):
            Scaling(None)(graph())
        with mock.patch.object(Scaling, "call", return_value="patched"):
            assert Scaling()(graph()) == "patched"
    assert torch.equal(state[0], torch.get_rng_state()) and state[1] == random.getstate()
    assert all(not node.meta.keys() & {"val", "tensor_meta"} for node in gm.graph.nodes)
    assert (record.calls, record.lost) == (3, {"the pass raised on it in its test": 1})


def test_a_graph_is_kept_as_it_was_given_with_the_settings_of_that_moment():
    with watching("Scaling") as record:
        scaling = Scaling()
        scaling(graph())
        scaling.call(graph(lambda x: x.relu() * 2))
        scaling.factor = 5
        scaling(graph())
        scaling.factor = 7
        Derived()(graph())
    plain, changed = setups_of(record)[0]
    assert (plain.label, plain.subject.passes, len(plain.seeds), plain.ir) == ("Scaling", (Scaling,), 2, "fx")
    assert (changed.label, changed.subject.passes[0].factor) == ("Scaling(factor=5)", 5)
    assert all(".relu()" in source for source in plain.seeds)


def test_a_pass_at_one_of_inductors_hooks_is_seen_with_its_stage():
    def backend(gm, inputs):
        return compile_fx(gm, inputs, inner_compile=without_code, config_patches=hooks)

    hooks = {"pre_grad_custom_pass": strip, "post_grad_custom_post_pass": strip, "fx_graph_cache": False}
    with watching("strip") as record:
        torch.compile(lambda x: x.sin() * 2, backend=backend)(torch.ones(3))
    setups, lost = setups_of(record)
    assert ([setup.ir for setup in setups], lost) == (["pre-grad", "post-grad"], {})


def test_a_function_is_seen_under_any_name_with_its_options_and_inputs():
    pipeline = [strip]
    with watching("strip") as record:
        pipeline[0](graph(), [torch.ones(5, 7)], level=3)
        strip(graph(lambda x: torch.ops.aten.mm.default(x, x.sum())))
    (setup,), lost = setups_of(record)
    assert (setup.label, setup.subject.passes[0].keywords) == ("strip(level=3)", {"level": 3})
    assert setup.graphs[0].program.example().args[0].shape == (5, 7)
    assert [reason[:43] for reason in lost] == ["no inputs were found on which it runs (mm: "]


def negation_to_abs(gm):
    for module in (module for module in gm.modules() if isinstance(module, fx.GraphModule)):
        for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.neg.default):
            node.target = torch.ops.aten.abs.default


def test_a_graph_that_can_not_be_imported_is_judged_as_it_was_given():
    class Looping(torch.nn.Module):
        def forward(self, x):
            return torch._higher_order_ops.map(lambda rows: rows[0].neg() + rows[1], [x, x * 2])

    with watching("negation_to_abs") as record:
        record.target.owner(torch.export.export(Looping(), (torch.ones(2, 3),)).module())
    (setup,), lost = setups_of(record)
    assert lost.total() == 1 and not setup.seeds
    (finding,) = result_after(search_for(setup.subject, ir=setup.ir, around=setup.graphs), 1).findings
    assert finding.kind == "values"
