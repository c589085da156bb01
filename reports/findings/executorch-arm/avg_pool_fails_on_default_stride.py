"""DecomposeAvgPool2dPass expects None for a default stride, but the graph has an empty list.

Pass: executorch.backends.arm._passes.decompose_avg_pool2d_pass:DecomposeAvgPool2dPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, lowering `F.avg_pool2d(x, 3, padding=1)` raises "not enough values to unpack (expected 2, got 0)".
So does any call that leaves out `stride` and sets a later argument. `call_operator` in decompose_avg_pool2d_pass.py
tests `args[2] is not None`. It should use the kernel size when the list is empty, as RewriteAvgPool2dPass does.
"""

import torch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.avg_pool2d(x, 3, padding=1)


def lower(net, inputs):
    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP"))
    config = EdgeCompileConfig(_check_ir_validity=False)
    program = torch.export.export(net, inputs)
    return to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(1, 2, 6, 6),)
    net(*inputs)
    try:
        lower(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but lowering it raises") from error


if __name__ == "__main__":
    main()
