"""DecomposeRoundPass rounds ties away from zero, while `torch.round` rounds them to the even integer.

Pass: executorch.backends.arm._passes.decompose_round_pass:DecomposeRoundPass
Effect: silently wrong
Whole pipeline: Yes, on TOSA's reference model.
Tracker: https://github.com/pytorch/executorch/pull/21065, a merged fix that 1.4.1 lacks.

In executorch 1.4.1, `torch.round` on [0.5, 2.5, -0.5] gives [1, 3, -1] after lowering, instead of [0, 2, -0].
`call_operator` in decompose_round_pass.py computes `floor(x + 0.5)` or `ceil(x - 0.5)`. It should choose the even
neighbour at a tie.
"""

import torch
from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.round(x)


def lower(net, inputs):
    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP"))
    config = EdgeCompileConfig(_check_ir_validity=False)
    program = torch.export.export(net, inputs)
    return to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config).exported_program()


def run(program, inputs):
    """Runs the delegated parts, if there are any, on TOSA's reference model."""
    if not any(node.target is torch.ops.higher_order.executorch_call_delegate for node in program.graph.nodes):
        return program.module()(*inputs)
    with TosaReferenceModelDispatch():
        return program.module()(*inputs)


def main():
    net, inputs = Net(), (torch.tensor([0.5, 2.5, -0.5]),)
    expected = net(*inputs)
    torch.testing.assert_close(run(lower(net, inputs), inputs), expected, atol=1e-3, rtol=1e-3)


if __name__ == "__main__":
    main()
