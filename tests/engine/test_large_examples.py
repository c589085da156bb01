"""A large example is cut into small parts, and is still judged whole if those pass."""

import pytest
import torch
from torch import nn

import fxlab
from fxgen.toolkit import import_module, is_large, make_settings, small_parts_of

aten = torch.ops.aten


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.widen, self.narrow = nn.Linear(384, 384), nn.Linear(384, 1000), nn.Linear(1000, 384)

    def forward(self, x):
        heads = self.project(x).view(1, 16, 12, 32).transpose(1, 2).softmax(-1)
        return self.narrow(nn.functional.gelu(self.widen(heads.transpose(1, 2).reshape(1, 16, 384))))


@pytest.fixture(scope="module")
def example():
    return nn.Sequential(*(Block() for _ in range(3))).eval(), (torch.randn(1, 16, 384),)


def gelu_as_relu(from_width):
    def rewrite(gm):
        for node in gm.graph.find_nodes(op="call_function", target=aten.gelu.default):
            if node.meta["val"].shape[-1] >= from_width:
                node.target = aten.relu.default

    return rewrite


def test_its_parts_are_small_and_have_all_its_operators(example):
    program = import_module(*example, make_settings())[0]
    parts = list(small_parts_of(program, make_settings()))
    assert is_large(program) and len(parts) == 1  # its later blocks repeat the first
    assert {step.op for step in parts[0].steps} == {step.op for step in program.steps}
    assert sum(weight.numel() for weight in parts[0].module().parameters()) < 10_000


@pytest.mark.parametrize("from_width", [0, 1000])
def test_its_finding_is_one_operator_that_is_no_wider_than_it_must_be(example, from_width):
    with pytest.raises(fxlab.Counterexample) as caught:
        fxlab.check_pass(gelu_as_relu(from_width), around=example, ir="export", budget=20, seed=0)
    (finding,) = caught.value.result.findings
    assert (finding.operators, finding.caveat) == (1, "")
    assert (finding.run_sizes[0][-1] < 20) == (not from_width)
