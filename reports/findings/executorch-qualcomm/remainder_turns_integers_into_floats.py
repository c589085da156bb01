"""DecomposeRemainder uses a true division and never casts back, so integer operands give a float32 result.

Pass: executorch.backends.qualcomm._passes.decompose_remainder:DecomposeRemainder
Effect: raises
Whole pipeline: Yes. I64toI32 casts a graph output back to its dtype, but raises when the value is an index.
Tracker: None found.

In executorch 1.4.1, a model that indexes with `positions % 3` fails to lower with `tensors used as indices must be
long, int, byte or bool tensors`. An embedding of such a value fails too. decompose_remainder.py emits `x - floor(x / y)
* y`, which is float32 for integers, while the copied metadata still names the integer dtype. It should cast the result
to that dtype.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def forward(self, table, positions):
        return table[positions % 3]


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(3, 2), torch.arange(6))
    expected = net(*inputs)
    try:
        program = lower(net, inputs)
    except Exception as error:
        raise AssertionError("an integer remainder can no longer be used as an index") from error
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
