"""RecomposeRmsNorm takes the normalized dimensions from the weight's shape, and never reads those of the mean.

Pass: executorch.backends.qualcomm._passes.recompose_rms_norm:RecomposeRmsNorm
Effect: silently wrong
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, a norm whose mean is over time and channels, with one weight for each channel, becomes an
`rms_norm` over the channels alone, and its values are wrong. A channels-first norm with a weight of shape [C, 1, 1]
fails to lower with `Given normalized_shape=[4, 1, 1], expected input with shape ...`. `call` in recompose_rms_norm.py
should skip the match unless the mean keeps its dimensions and reduces exactly the trailing ones that the weight covers.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(4))

    def forward(self, x):
        return x * torch.rsqrt((x * x).mean((1, 2), keepdim=True) + 1e-5) * self.weight


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(1, 3, 4),)
    expected = net(*inputs)
    program = lower(net, inputs)
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
