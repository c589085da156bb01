"""ConvertLinearToConv2d wraps the reshaped weight in a Parameter only if it is float32.

Pass: executorch.backends.qualcomm._passes.convert_linear_to_conv2d:ConvertLinearToConv2d
Effect: raises
Whole pipeline: Only with `convert_linear_to_conv2d=True`.
Tracker: None found.

In executorch 1.4.1, a float16 Linear fails to lower with `expected torch.nn.Parameter for PARAMETER attr_kind`.
`_reshape_weight` in convert_linear_to_conv2d.py tests `dtype == torch.float`, so it stores a plain tensor for a
parameter of any other dtype. It should test whether the node is a parameter. canonicalize_conv.py has the same test in
two places.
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
    net, inputs = torch.nn.Linear(2, 3).half(), (torch.randn(4, 2).half(),)
    expected = net(*inputs)
    try:
        program = lower(net, inputs)
    except Exception as error:
        raise AssertionError("a float16 Linear fails to lower") from error
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
