"""Work that no module hook leads the tracker to."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from fxlab.tracing import ModuleTracker


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, x):
        return self.left(x) * self.right(x)


class Direct(Net):
    def forward(self, x):
        return self.left.forward(x) * self.right(x)


def flops(step):
    counter = FlopCounterMode(display=False)
    counter.mod_tracker = ModuleTracker()
    step(counter, torch.ones(1, 8, requires_grad=True))
    return {name.partition(".")[2]: sum(by_op.values()) for name, by_op in counter.get_flop_counts().items()}


def of_a_child(counter, x):
    with counter:
        Direct()(x).sum().backward()


def of_the_root(counter, x):
    net = Net()
    with counter:
        net.forward(x).sum().backward()


@pytest.mark.parametrize("step", [of_a_child, of_the_root])
def test_a_direct_call_of_forward_is_charged_to_its_module(step):
    original = nn.Linear.forward
    assert flops(step) == {"": 768, "left": 384, "right": 384}
    assert nn.Linear.forward is original


def test_a_result_that_another_thread_stores_in_its_module_is_charged_to_it():
    class Aside(nn.Module):
        def forward(self, x):
            self.penalty = x.square().sum()
            return x + 1

    module, seen = Aside(), []
    with ModuleTracker() as tracker, ThreadPoolExecutor(1) as pool:
        pool.submit(module, torch.ones(2, requires_grad=True)).result()
        module.penalty.grad_fn.register_prehook(lambda _: seen.append(tracker.parents))
        module.penalty.backward()
    assert seen == [{"Global", "Aside"}]
