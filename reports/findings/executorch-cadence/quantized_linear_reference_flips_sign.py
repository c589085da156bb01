"""The Python reference of cadence.quantized_linear negates its multiplier, so the result has the wrong sign.

Pass: executorch.backends.cadence.aot.replace_ops:ReplaceTrivialConvWithLinear
Effect: silently wrong
Whole pipeline: Only at opt_level 2.
Tracker: None found.

In executorch 1.4.1, a quantized convolution whose kernel covers its input gives the negated result when the graph is
run in Python after the pass has made it a `quantized_linear`. The pass's rewrite is right, and the mistake is in
`quantized_linear_common` in ref_implementations.py. It computes the scale from `-out_multiplier * (1 / (1 << 31))`,
as the C++ kernel does. In C++ `1 << 31` is negative and the signs cancel, but in Python it is positive. The minus
should go. The references of the quantized matmul and relu have the same expression. The C++ kernels were not run.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv1d(3, 4, 2)

    def forward(self, x):
        return self.conv(x)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.compiler import quantize_and_export_to_cadence

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(2, 3, 2),)
    before = quantize_and_export_to_cadence(net, inputs, opt_level=1).exported_program().module()(*inputs)
    after = quantize_and_export_to_cadence(net, inputs, opt_level=2).exported_program().module()(*inputs)
    assert torch.allclose(after, before, atol=0.05), f"{after.flatten()} should be {before.flatten()}"


if __name__ == "__main__":
    main()
