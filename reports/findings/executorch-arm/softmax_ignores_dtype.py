"""DecomposeSoftmaxPass ignores the `dtype` argument of `softmax`, `log_softmax` and `_safe_softmax`.

Pass: executorch.backends.arm._passes.decompose_softmax_pass:DecomposeSoftmaxPass
Effect: silently wrong
Whole pipeline: Yes, in the passes that run before quantization.
Tracker: None found.

In executorch 1.4.1, `F.softmax(x, -1, dtype=torch.float32)` on a float16 tensor is computed and returned in float16
after `transform_for_annotation_pipeline`. `call_operator` in decompose_softmax_pass.py reads only the first two
arguments. It should cast the input when the third one is a dtype.
"""

import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.softmax(x, -1, dtype=torch.float32)


def transform(net, inputs):
    """Runs the passes that Arm's quantizers run before they annotate."""
    module = torch.export.export(net, inputs).module(check_guards=False)
    return ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(module)


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(2, 3, dtype=torch.float16),)
    expected = net(*inputs)
    torch.testing.assert_close(transform(net, inputs)(*inputs), expected)


if __name__ == "__main__":
    main()
