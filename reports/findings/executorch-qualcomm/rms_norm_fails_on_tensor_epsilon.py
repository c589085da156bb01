"""RecomposeRmsNorm reads the value of epsilon from a fake tensor's `constant`, which is None for most tensors.

Pass: executorch.backends.qualcomm._passes.recompose_rms_norm:RecomposeRmsNorm
Effect: raises
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, an RMS norm whose epsilon is a buffer or a parameter fails to lower with `'NoneType' object has no
attribute 'item'`. `call` in recompose_rms_norm.py evaluates `eps.meta["val"].constant.item()` for any node that is
added to the mean. It should skip the match when that node has no known value.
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
        self.register_buffer("eps", torch.tensor(1e-5))

    def forward(self, x):
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + self.eps) * self.weight


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(2, 4),)
    expected = net(*inputs)
    try:
        program = lower(net, inputs)
    except Exception as error:
        raise AssertionError("an RMS norm with epsilon in a buffer fails to lower") from error
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
