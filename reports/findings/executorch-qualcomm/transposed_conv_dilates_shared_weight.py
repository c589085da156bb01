"""CanonicalizeConv dilates a transposed convolution's weight in place, so the weight's other users see it changed.

Pass: executorch.backends.qualcomm._passes.canonicalize_conv:CanonicalizeConv
Effect: silently wrong
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, a ConvTranspose2d with `dilation=2` that is applied twice gives shape [1, 2, 12, 12] instead of [1,
2, 8, 8]. `call` in canonicalize_conv.py overwrites the parameter with the dilated kernel once for each convolution, so
a shared kernel is dilated twice. Any other reader of the weight gets the dilated one too. The pass should make a new
constant when the weight has several users.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up = torch.nn.ConvTranspose2d(2, 2, 2, dilation=2)

    def forward(self, x):
        return self.up(self.up(x))


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(1, 2, 4, 4),)
    expected = net(*inputs)
    program = lower(net, inputs)
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
