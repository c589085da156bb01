"""DecomposeAvgPool2dPass and the other pooling passes assume four dimensions, but a 2-D pool also takes three.

Pass: executorch.backends.arm._passes.decompose_avg_pool2d_pass:DecomposeAvgPool2dPass
Effect: raises
Whole pipeline: Yes.
Tracker: https://github.com/pytorch/executorch/pull/22441 fixes it for `max_pool2d`. None found for the average pools.

In executorch 1.4.1, lowering `F.avg_pool2d` of an input of shape [C, H, W] raises "not enough values to unpack
(expected 4, got 3)". The partitioner accepts the node, and `call_operator` in decompose_avg_pool2d_pass.py unpacks the
shape into four sizes. `adaptive_avg_pool2d` fails likewise in DecomposeAdaptiveAvgPool2dPass, and `max_pool2d` in the
partitioner's `dilation_check`. RewriteAdaptiveAvgPool2dPass and SizeAdjustInputPass assume the same. The backend should
add a batch dimension around such a pool, or leave it undelegated.
"""

import torch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.avg_pool2d(x, 2, 2)


def lower(net, inputs):
    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP"))
    config = EdgeCompileConfig(_check_ir_validity=False)
    program = torch.export.export(net, inputs)
    return to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(3, 4, 4),)
    net(*inputs)
    try:
        lower(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but lowering it raises") from error


if __name__ == "__main__":
    main()
