"""ExpandBroadcastTensorShape gives the reshaped operand to all its users, not only to the node that broadcasts it.

Pass: executorch.backends.qualcomm._passes.expand_broadcast_tensor_shape:ExpandBroadcastTensorShape
Effect: silently wrong
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: https://github.com/pytorch/executorch/pull/21583

In executorch 1.4.1, a model that returns `x + bias` and `bias.sum(0)` gives the whole of `bias` for the sum, since
`sum` now reads a view of shape [1, 6]. `traverse_broadcast_node` in expand_broadcast_tensor_shape.py redirects every
user of the operand, the graph's output included. It should redirect only the broadcasting node, which is what the
merged pull request above describes.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def forward(self, x, bias):
        return x + bias, bias.sum(0)


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(2, 6), torch.randn(6))
    expected = net(*inputs)
    program = lower(net, inputs)
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
