"""Dynamo gives up for good on a function that it meets under a dispatch mode, such as the inside of `torch.cond`."""

import random
from contextlib import suppress

import torch

from fxgen.toolkit import make_settings, random_program
from fxlab.irs.table import as_ir


class Branching(torch.nn.Module):
    def forward(self, x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))


def test_a_sketch_of_a_branch_leaves_torch_able_to_export_one():
    program = random_program(make_settings(ops=["cond"], max_ops=1), random.Random(0))
    with suppress(Exception):
        as_ir("export").sketch.capture(program, "cpu")
    assert "cond" in torch.export.export(Branching(), (torch.ones(2),)).graph_module.code
