"""aten_div_mode divides integers in float32, so it rounds operands above 2**24.

Pass: onnxscript.function_libs.torch_lib.ops.core:aten_div_mode
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In onnxscript 0.7.2, `torch.div(x, y, rounding_mode="floor")` on int64 tensors is exported as a float32 division
between casts, so 1700000001 divided by 3 is not 566666667. The mode "trunc" takes the same path. `aten_div_mode` in
torch_lib/ops/core.py should use the integer `Div` for "trunc", and for "floor" the exact form that
`aten_floor_divide` has. The same loss in that function was reported as
https://github.com/microsoft/onnxscript/issues/2589.
"""

import torch


class Net(torch.nn.Module):
    def forward(self, x, y):
        return torch.div(x, y, rounding_mode="floor")


def main():
    net, inputs = Net().eval(), (torch.tensor([1_700_000_001, 2**24 + 1]), torch.tensor([3, 1]))
    (actual,) = torch.onnx.export(net, inputs, verbose=False)(*inputs)
    torch.testing.assert_close(actual, net(*inputs))


if __name__ == "__main__":
    main()
