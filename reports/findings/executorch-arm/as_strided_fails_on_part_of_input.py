"""DecomposeAsStridedCopyPass replaces `as_strided_copy` with a view without checking that the result covers the whole
input.

Pass: executorch.backends.arm._passes.decompose_as_strided_copy_pass:DecomposeAsStridedCopyPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, lowering `x.as_strided([2, 2], [2, 1])` on a tensor of 16 elements raises "shape '[2, 2]' is
invalid for input of size 16". `call_operator` in decompose_as_strided_copy_pass.py and `AsStridedCopySupported` check
the strides and the offset, but not the number of elements. The pass should slice the flattened input first, or the
partitioner should reject the node.
"""

import torch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, x):
        return x.as_strided([2, 2], [2, 1])


def lower(net, inputs):
    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP"))
    config = EdgeCompileConfig(_check_ir_validity=False)
    program = torch.export.export(net, inputs)
    return to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(4, 4),)
    net(*inputs)
    try:
        lower(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but lowering it raises") from error


if __name__ == "__main__":
    main()
