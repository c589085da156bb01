"""FoldScalarMulIntoConvPass creates a buffer for the scaled weight or bias without saying whether it is persistent.

Pass: executorch.backends.arm._passes.fold_scalar_mul_into_conv_pass:FoldScalarMulIntoConvPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, lowering `F.conv2d(x, self.kernel) * 0.1` raises "Must set persistent_buffer when creating a new
buffer" if the kernel or the bias is a buffer, as in a fixed filter. `_fold_scale_into_conv` in
fold_scalar_mul_into_conv_pass.py passes the original's kind to `create_constant_placeholder`. It should pass
`persistent_buffer` too.
"""

import torch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("kernel", torch.randn(2, 3, 2, 2))

    def forward(self, x):
        return torch.nn.functional.conv2d(x, self.kernel) * 0.1


def lower(net, inputs):
    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP"))
    config = EdgeCompileConfig(_check_ir_validity=False)
    program = torch.export.export(net, inputs)
    return to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(1, 3, 4, 4),)
    net(*inputs)
    try:
        lower(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but lowering it raises") from error


if __name__ == "__main__":
    main()
