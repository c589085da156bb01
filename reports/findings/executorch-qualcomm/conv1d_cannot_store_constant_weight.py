"""CanonicalizeConv stores a reshaped weight with `set_parameter`, which doesn't handle lifted tensor constants.

Pass: executorch.backends.qualcomm._passes.canonicalize_conv:CanonicalizeConv
Effect: raises
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, `F.conv1d` with a fixed kernel that is a plain tensor attribute fails to lower with
`AssertionError: Failed to set parameter`. `get_parameter` in builders/utils.py reads parameters, buffers and lifted
tensor constants, but `set_parameter` writes only the first two. It should also write a lifted constant to
`edge_program.constants`.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.kernel = torch.tensor([[[0.25, 0.5, 0.25]]])

    def forward(self, x):
        return torch.nn.functional.conv1d(x, self.kernel)


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(1, 1, 8),)
    expected = net(*inputs)
    try:
        program = lower(net, inputs)
    except Exception as error:
        raise AssertionError("conv1d with a constant kernel fails to lower") from error
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
