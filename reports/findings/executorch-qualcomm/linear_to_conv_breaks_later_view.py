"""ConvertLinearToConv2d leaves a permuted result where linear's was contiguous, so a `view` after it fails.

Pass: executorch.backends.qualcomm._passes.convert_linear_to_conv2d:ConvertLinearToConv2d
Effect: raises
Whole pipeline: Only with `convert_linear_to_conv2d=True`.
Tracker: None found.

In executorch 1.4.1, `linear(x).view(-1)` fails to lower with `Cannot view a tensor with shape torch.Size([4, 4]) and
strides (1, 4)`. `call` in convert_linear_to_conv2d.py ends with a permute and a reshape that only drops dimensions of
size 1, so the result keeps the permuted strides. The pass runs before `to_edge`, where `view` still depends on strides.
It should make the result contiguous.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 4)

    def forward(self, x):
        return self.linear(x).view(-1)


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program, convert_linear_to_conv2d=True)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(4, 2),)
    expected = net(*inputs)
    try:
        program = lower(net, inputs)
    except Exception as error:
        raise AssertionError("a view after a Linear fails to lower") from error
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
