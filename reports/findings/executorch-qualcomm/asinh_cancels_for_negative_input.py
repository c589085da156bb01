"""DecomposeHyperbolicVariants computes asinh as `log(x + sqrt(x*x + 1))`, which cancels for negative inputs.

Pass: executorch.backends.qualcomm._passes.decompose_hyperbolic_variants:DecomposeHyperbolicVariants
Effect: silently wrong
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found. https://github.com/pytorch/pytorch/issues/142345 reports the same symptom in Inductor.

In executorch 1.4.1, `asinh(-10000.0)` in float32 gives -inf instead of -9.9035. In `_decompose_asinh` in
decompose_hyperbolic_variants.py, the square root rounds to `-x`, so the logarithm's argument is 0. As asinh is odd, the
pass should apply the formula to `abs(x)` and then restore the sign.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.asinh(x)


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    net, inputs = Net(), (torch.tensor([-10000.0, 10000.0]),)
    expected = net(*inputs)
    program = lower(net, inputs)
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
