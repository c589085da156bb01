"""The lowerings of `amin` and `amax` give `dim` no default, so a reduction over all elements can't be exported.

Pass: onnxscript.function_libs.torch_lib.ops.core:aten_amin, through torch.onnx.export
Effect: raises
Whole pipeline: Yes.
Tracker: Fixed after this release by https://github.com/microsoft/onnxscript/pull/3035.

In onnxscript 0.7.2, exporting `torch.amin(x)` fails with "Required parameter 'dim' is not provided". ATen's schema
gives `dim` an empty list by default, and the exported graph then leaves the argument out. `aten_amin` and `aten_amax`
should have the same default.
"""

import torch


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.amin(x)


def main():
    net, inputs = Net().eval(), (torch.randn(3, 3),)
    net(*inputs)
    try:
        torch.onnx.export(net, inputs, verbose=False)
    except Exception as error:
        raise AssertionError("eager runs the model, but exporting it raises") from error


if __name__ == "__main__":
    main()
