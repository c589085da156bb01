"""DecomposeAvgPool2dPass makes the padding explicit but keeps `ceil_mode`, so a window that starts in the padding is no
longer dropped.

Pass: executorch.backends.arm._passes.decompose_avg_pool2d_pass:DecomposeAvgPool2dPass
Effect: silently wrong
Whole pipeline: Yes, before quantization and in the float flow.
Tracker: None found.

In executorch 1.4.1, `AvgPool2d(2, stride=2, padding=1, ceil_mode=True)` on a 5x5 input gives 4x4 instead of 3x3.
PyTorch drops a last window that starts in the right or bottom padding, but after `call_operator` in
decompose_avg_pool2d_pass.py has padded the input, that padding counts as data. The float flow's delegate returns too
many elements as well. The pass should pad only as far as the original output size needs.
"""

import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec


def transform(net, inputs):
    """Runs the passes that Arm's quantizers run before they annotate."""
    module = torch.export.export(net, inputs).module(check_guards=False)
    return ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(module)


def main():
    torch.manual_seed(0)
    net, inputs = torch.nn.AvgPool2d(2, stride=2, padding=1, ceil_mode=True), (torch.randn(1, 2, 5, 5),)
    expected = net(*inputs)
    torch.testing.assert_close(transform(net, inputs)(*inputs), expected)


if __name__ == "__main__":
    main()
