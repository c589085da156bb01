"""ReplaceScalarWithTensorByProfilePass stores a float scalar in the dtype of an integer operand.

Pass: executorch.backends.arm._passes.replace_scalar_with_tensor_pass:ReplaceScalarWithTensorByProfilePass
Effect: silently wrong
Whole pipeline: Yes, on TOSA's reference model.
Tracker: None found.

In executorch 1.4.1, `x >= 0.5` on an int32 tensor is lowered to `x >= 0`, which is true for 0. For the same reason `x
** -1.0` becomes an int32 power, which fails with "Unsupported dtype torch.int32 for POW". `get_replacement` in
backends/transforms/replace_scalar_with_tensor.py, which the pass inherits, builds the scalar with the first operand's
dtype. It should promote both operands to `torch.result_type` of the two.
"""

import torch
from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, x):
        return x >= 0.5


def lower(net, inputs):
    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP+INT"))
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
    net, inputs = Net(), (torch.tensor([0, 1, 3], dtype=torch.int32),)
    expected = net(*inputs)
    torch.testing.assert_close(run(lower(net, inputs), inputs), expected, atol=1e-3, rtol=1e-3)


if __name__ == "__main__":
    main()
