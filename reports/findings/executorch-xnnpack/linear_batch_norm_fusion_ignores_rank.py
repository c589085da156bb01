"""FuseBatchNormPass folds a batch norm into a linear layer on 3-D input, where they act on different dimensions.

Pass: executorch.backends.xnnpack._passes.fuse_batch_norm:FuseBatchNormPass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, Linear followed by BatchNorm1d on input of shape (N, C, L) gives wrong values when C equals
`out_features`, also in the XNNPACK runtime. When they differ, the pass raises a size mismatch. The batch norm scales
dimension 1, but the fused weight scales the last dimension. `can_fuse` in fuse_batch_norm.py checks the rank only
for convolutions. It should fuse a linear layer only if its output has two dimensions.
"""

import torch
from executorch.backends.xnnpack._passes import XNNPACKPassManager
from executorch.backends.xnnpack._passes.fuse_batch_norm import FuseBatchNormPass
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 3)
        self.norm = torch.nn.BatchNorm1d(3)
        self.norm.running_var.copy_(torch.tensor([0.25, 1.0, 4.0]))

    def forward(self, x):
        return self.norm(self.linear(x))


def main():
    torch.manual_seed(0)
    net, x = Net().eval(), torch.randn(2, 3, 3)
    expected = net(x)
    # XnnpackPartitioner also keeps linear from being decomposed.
    config = EdgeCompileConfig(_check_ir_validity=False, preserve_ops=[torch.ops.aten.linear.default])
    program = to_edge(torch.export.export(net, (x,)), compile_config=config).exported_program()
    program = XNNPACKPassManager(program, [FuseBatchNormPass]).transform()
    torch.testing.assert_close(program.module()(x), expected)


if __name__ == "__main__":
    main()
