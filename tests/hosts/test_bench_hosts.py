"""`fxlab bench` on passes that a host calls."""

import io

import pytest
import torch
from rich.console import Console

from fxlab.reporting.benchmarks import run_benchmarks

pytest.importorskip("executorch")


class Biased(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.bias = torch.nn.Parameter(torch.randn(4, 4)), torch.nn.Parameter(torch.randn(4))

    def forward(self, x):
        return torch.mm(x, self.weight) + self.bias


def test_an_executorch_pass_is_timed_on_edge_graphs_that_it_rewrites(tmp_path):
    subject, example = "executorch.backends.cadence.aot.fuse_ops:FuseMMWithAdd", (Biased(), (torch.randn(3, 4),))
    run = run_benchmarks([subject], out=tmp_path, scale="small", console=Console(file=io.StringIO()), around=example)
    cost, after, _ = run.measurements
    assert cost.label.title == "What FuseMMWithAdd costs on the edge IR"
    # Three copies, in each of which two operators become one.
    assert cost.note == "16 nodes became 13" and "became" in after.note
