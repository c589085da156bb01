"""DecomposeFloorDivide reads `.meta` of the divisor, which may be a Python number.

Pass: executorch.backends.qualcomm._passes.decompose_floor_divide:DecomposeFloorDivide
Effect: raises
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, `x // 2` on an integer tensor fails to lower with `AttributeError: 'int' object has no attribute
'meta'`. `call` in decompose_floor_divide.py takes both arguments for nodes, but LiftConstantScalarOperands runs after
it in the export pipeline. The pass should accept a number, or run after the scalars are lifted.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        return x // 2


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.arange(-3, 5, dtype=torch.int32),)
    expected = net(*inputs)
    try:
        program = lower(net, inputs)
    except Exception as error:
        raise AssertionError("an integer tensor divided by a number fails to lower") from error
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
