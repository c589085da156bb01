"""ConvertLinearToConv2d reshapes an input of rank 1 as if it had rank 3, and then permutes four dimensions of two.

Pass: executorch.backends.qualcomm._passes.convert_linear_to_conv2d:ConvertLinearToConv2d
Effect: raises
Whole pipeline: Only with `convert_linear_to_conv2d=True`.
Tracker: None found.

In executorch 1.4.1, a Linear on an unbatched vector fails to lower with a RuntimeError from `permute`. The `rank <= 3`
branch of `call` in convert_linear_to_conv2d.py turns shape [C] into [C, 1], and the permutation after it needs four
dimensions. It should reshape a vector to [1, 1, C, 1], or leave the node alone.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program, convert_linear_to_conv2d=True)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = torch.nn.Linear(4, 3), (torch.randn(4),)
    expected = net(*inputs)
    try:
        program = lower(net, inputs)
    except Exception as error:
        raise AssertionError("a Linear on a vector fails to lower") from error
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
