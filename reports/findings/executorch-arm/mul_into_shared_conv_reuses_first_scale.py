"""FoldScalarMulIntoConvPass names the scaled weight after the original, so a second use of that weight gets the first
one's scale.

Pass: executorch.backends.arm._passes.fold_scalar_mul_into_conv_pass:FoldScalarMulIntoConvPass
Effect: silently wrong
Whole pipeline: Yes, on TOSA's reference model.
Tracker: None found.

In executorch 1.4.1, `conv(x) * 2.0` and `conv(y) * 3.0` with the same `conv` are both lowered with the factor 2.0.
`_fold_scale_into_conv` in fold_scalar_mul_into_conv_pass.py asks for a placeholder named `<weight>_folded_mul`, and
`create_constant_placeholder` returns the existing one when that name is taken. The names of the weight and the bias
should be unique to each convolution.
"""

import torch
from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 2, 2)

    def forward(self, x, y):
        return self.conv(x) * 2.0, self.conv(y) * 3.0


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
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(1, 3, 4, 4), torch.randn(1, 3, 4, 4))
    expected = net(*inputs)
    torch.testing.assert_close(run(lower(net, inputs), inputs), expected, atol=1e-3, rtol=1e-3)


if __name__ == "__main__":
    main()
