"""Remove0DTensor removes every select with a result of rank 0, even when its input has more than one element.

Pass: executorch.backends.qualcomm._passes.remove_0d_tensor:Remove0DTensor
Effect: silently wrong
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, `x * gains[0]` with a vector `gains` is lowered to `x * gains`. Where the shapes broadcast, the
values are wrong and nothing is reported. `call` in remove_0d_tensor.py replaces the select with its input, which is
right only for an input of shape [1]. For a longer input it should keep the node, or use a slice of length 1.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def forward(self, x, gains):
        return x * gains[0]


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(2, 3), torch.randn(3))
    expected = net(*inputs)
    program = lower(net, inputs)
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
