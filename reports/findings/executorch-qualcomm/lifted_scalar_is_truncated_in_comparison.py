"""LiftConstantScalarOperands casts a comparison's scalar to the tensor's dtype, which truncates it for integers.

Pass: executorch.backends.qualcomm._passes.lift_constant_scalar_operands:LiftConstantScalarOperands
Effect: silently wrong
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, `mask >= 0.5` on an integer tensor becomes `mask >= 0`, which is also true for zeros.
`_build_tensor_constant` in lift_constant_scalar_operands.py takes the first argument's dtype whenever the node's result
isn't a float, and a comparison's result is bool. It should use the promoted type of the tensor and the scalar.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def forward(self, mask):
        return mask >= 0.5


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.tensor([0, 1, 1, 0], dtype=torch.int32),)
    expected = net(*inputs)
    program = lower(net, inputs)
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
