"""SizeAdjustInputPass reads the stride of a max pool that has none, as do the partitioner's check and
DecomposeMaxPool2dPass.

Pass: executorch.backends.arm._passes.size_adjust_input_pass:SizeAdjustInputPass
Effect: raises
Whole pipeline: No: the partitioner's check raises first, so the pass isn't reached until that is fixed.
Tracker: None found. https://github.com/pytorch/executorch/issues/21488 is the same mistake in XNNPACK.

In executorch 1.4.1, lowering `F.max_pool2d(x, 2)` raises "IndexError: tuple index out of range", with or without
quantization. The stride is absent from the node's arguments, or is an empty list if a later argument is set.
`MaxPool2dSupported` in pool_2d_support.py, `DecomposeMaxPool2dPass.call_operator` and `get_slices_pooling` in
size_adjust_input_pass.py all read `args[2]` as it is. They should default to the kernel size, as RewriteMaxPool2dPass
does. `nn.MaxPool2d` passes a stride and is not affected.
"""

import torch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.max_pool2d(x, 2)


def lower(net, inputs):
    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP"))
    config = EdgeCompileConfig(_check_ir_validity=False)
    program = torch.export.export(net, inputs)
    return to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(1, 2, 4, 4),)
    net(*inputs)
    try:
        lower(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but lowering it raises") from error


if __name__ == "__main__":
    main()
