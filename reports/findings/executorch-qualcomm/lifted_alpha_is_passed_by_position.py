"""LiftConstantScalarOperands lifts `alpha` too, and passes it by position to an overload that takes it by keyword.

Pass: executorch.backends.qualcomm._passes.lift_constant_scalar_operands:LiftConstantScalarOperands
Effect: raises
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, `torch.rsub(x, 1.0, alpha=0.5)` fails to lower with `aten::rsub() takes 2 positional argument(s)
but 3 was/were given`, and `aten.add.Scalar` with an `alpha` fails in the same way. `_create_tensor_args` in
lift_constant_scalar_operands.py turns every Scalar argument into a tensor, and `_update_node` then switches to the
Tensor overload, where `alpha` is a keyword-only number. The pass should fold `alpha` into the operand that it scales.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.rsub(x, 1.0, alpha=0.5)


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(3),)
    expected = net(*inputs)
    try:
        program = lower(net, inputs)
    except Exception as error:
        raise AssertionError("rsub with alpha fails to lower") from error
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
