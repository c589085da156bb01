"""DecomposeBinaryAlpha replaces every use of the second operand, so it scales both when they are the same tensor.

Pass: executorch.backends.qualcomm._passes.decompose_binary_alpha:DecomposeBinaryAlpha
Effect: silently wrong
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, `torch.add(x, x, alpha=0.5)` is lowered to `0.5 * x + 0.5 * x`, which gives `x` instead of `1.5 *
x`. `call` in decompose_binary_alpha.py runs `node.replace_input_with(input2_node, mul_node)`, which also replaces the
first argument. That line can go, since the next one sets the second argument.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.add(x, x, alpha=0.5)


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
    program = lower(net, inputs)
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
