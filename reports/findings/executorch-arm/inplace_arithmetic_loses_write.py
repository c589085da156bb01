"""RewriteInplaceArithmeticPass makes in-place arithmetic functional without writing the result back.

Pass: executorch.backends.arm._passes.rewrite_inplace_arithmetic_pass:RewriteInplaceArithmeticPass
Effect: silently wrong
Whole pipeline: Yes, in the passes that run before quantization.
Tracker: None found. https://github.com/pytorch/executorch/pull/18231 introduced the rewrite.

In executorch 1.4.1, a model that calls `y[:, :2].mul_(2)` and returns `y` gives the unscaled `y` after
`transform_for_annotation_pipeline`. `x.add_(2)` likewise no longer updates an input `x`. The graph isn't functionalized
at that point, and `call_operator` in rewrite_inplace_arithmetic_pass.py swaps `add_`, `sub_`, `mul_` and `div_` for
their functional forms whatever they write to. It should copy the result back, or keep the operator, when the target is
an input or a buffer, or shares memory with a tensor that is read later.
"""

import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec


class Net(torch.nn.Module):
    def forward(self, x):
        y = x.sigmoid()
        y[:, :2].mul_(2)
        return y


def transform(net, inputs):
    """Runs the passes that Arm's quantizers run before they annotate."""
    module = torch.export.export(net, inputs).module(check_guards=False)
    return ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(module)


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(3, 4),)
    torch.testing.assert_close(transform(net, inputs)(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
