"""`ModuleTracker` never leaves a module whose `forward` raised."""

import contextlib

import torch
from torch import nn
from torch.utils.module_tracker import ModuleTracker


def test_reproducer():
    with ModuleTracker() as tracker:
        with contextlib.suppress(RuntimeError):
            nn.Linear(2, 2)(torch.ones(5))
        assert tracker.parents == {"Global"}, tracker.parents


if __name__ == "__main__":
    test_reproducer()
