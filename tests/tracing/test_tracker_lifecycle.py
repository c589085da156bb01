"""Names, and what the tracker holds and leaves behind."""

import gc
import tracemalloc
import weakref

import pytest
import torch
from torch import nn
from torch.nn.modules import module as module_globals
from torch.utils import checkpoint

from fxlab.tracing import ModuleTracker


class Probe(nn.Module):
    """Notes the parents at each call."""

    def __init__(self, tracker):
        super().__init__()
        self.tracker, self.seen = tracker, []

    def forward(self, x):
        self.seen.append(self.tracker.parents - {"Global"})
        return x


class Wrapper(nn.Sequential):
    pass


def installed():
    return (
        dict(module_globals._global_forward_hooks),
        dict(module_globals._global_forward_pre_hooks),
        dict(module_globals._global_forward_hooks_always_called),
        torch.autograd._engine_run_backward,
        checkpoint._CheckpointFrame.__init__,
    )


def test_a_module_is_named_by_the_root_that_is_running():
    with ModuleTracker() as tracker:
        probe = Probe(tracker)
        first, second = nn.Sequential(probe), Wrapper(nn.Identity(), probe)
        for root in (probe, first, second, first, probe):
            root(0)
    in_first = {"Sequential", "Sequential.0"}
    assert probe.seen == [{"Probe"}, in_first, {"Wrapper", "Wrapper.1"}, in_first, {"Sequential.0"}]


def test_a_module_added_later_gets_its_path():
    with ModuleTracker() as tracker:
        root = nn.Sequential(nn.Identity())
        root(0)
        root.append(Probe(tracker))(0)
    assert root[1].seen == [{"Sequential", "Sequential.1"}]


def test_modules_that_compare_equal_and_have_no_hash():
    class Equal(Probe):
        def __eq__(self, other):
            return True

    with ModuleTracker() as tracker:
        root = Wrapper(Equal(tracker), Equal(tracker))
        root(0)
    assert [probe.seen for probe in root] == [[{"Wrapper", "Wrapper.0"}], [{"Wrapper", "Wrapper.1"}]]


def test_trackers_nest_and_leave_in_any_order_with_nothing_behind():
    before = installed()
    first, second = ModuleTracker(), ModuleTracker()
    probe = Probe(second)
    first.__enter__()
    with pytest.raises(ZeroDivisionError), second:
        first.__exit__(None, None, None)
        with second:
            probe(0)
        probe(0)
        raise ZeroDivisionError
    probe(0)
    assert probe.seen == [{"Probe"}, {"Probe"}, set()]
    assert installed() == before


def test_modules_and_tensors_are_freed_without_the_cycle_collector():
    gc.disable()
    try:
        with ModuleTracker():
            module, x = nn.Sequential(nn.Linear(2, 2), nn.Tanh()), torch.ones(2, requires_grad=True)
            torch.autograd.grad(module(x).sum(), x, create_graph=True)[0].sum().backward()
            references = [weakref.ref(value) for value in (module, module[0], module[0].weight, x)]
            del module, x
            assert [reference() for reference in references] == [None] * 4
    finally:
        gc.enable()


def test_a_step_adds_a_few_bytes_and_no_hook():
    module, x = nn.Sequential(*(nn.Linear(2, 2) for _ in range(20))), torch.ones(2, requires_grad=True)

    def held_after(steps):
        for _ in range(steps):
            module(x).sum().backward()
        gc.collect()  # empties the interpreter's free lists
        snapshot = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*fxlab*tracing?_tracker*")])
        return sum(trace.size for trace in snapshot.traces)

    tracemalloc.start()
    try:
        with ModuleTracker():
            early, late = held_after(20), held_after(200)
            assert not x._backward_hooks
    finally:
        tracemalloc.stop()
    assert 0 < late - early < 200 * 64


@pytest.mark.filterwarnings("ignore:Using `torch.compile")
def test_a_compiled_module_is_one_opaque_call():
    module, x = nn.Sequential(nn.Linear(2, 2), nn.Tanh()), torch.ones(2)
    with ModuleTracker() as tracker:
        root = Wrapper(torch.compile(module, backend="eager", fullgraph=True), Probe(tracker))
        assert torch.equal(root(x), module(x))
    assert root[1].seen == [{"Wrapper", "Wrapper.1"}]


def test_a_module_called_in_a_branch_of_cond():
    class Choose(Wrapper):
        def forward(self, x):
            return self[1](torch.cond(x.sum() > 0, lambda y: self[0](y), torch.sin, (x,)))

    with ModuleTracker() as tracker:
        root, x = Choose(nn.Linear(2, 2), Probe(tracker)), torch.ones(2)
        root(x).sum().backward()
    assert root[1].seen == [{"Choose", "Choose.1"}]
    assert torch.equal(root[0].weight.grad, torch.ones(2, 2))
