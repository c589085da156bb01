"""DecomposeLog1pPass uses its series for every input below 0.001, and not only for those near zero.

Pass: executorch.backends.arm._passes.decompose_log1p_pass:DecomposeLog1pPass
Effect: silently wrong
Whole pipeline: Yes, on TOSA's reference model.
Tracker: None found.

In executorch 1.4.1, `torch.log1p(-0.9)` gives -1.92 after lowering, instead of -2.30, and the error grows towards -1.
`call_operator` in decompose_log1p_pass.py selects `log(1 + x)` where `x > 0.001`, so all negative inputs get a Taylor
series of six terms. It should compare `abs(x)`.
"""

import torch
from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.log1p(x)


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
    net, inputs = Net(), (torch.tensor([-0.99, -0.9, 0.5]),)
    expected = net(*inputs)
    torch.testing.assert_close(run(lower(net, inputs), inputs), expected, atol=1e-3, rtol=1e-3)


if __name__ == "__main__":
    main()
