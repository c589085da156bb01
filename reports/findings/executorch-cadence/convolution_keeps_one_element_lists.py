"""ReplaceAtenConvolutionWithCadenceConvolutionPass doesn't expand one-element lists to a convolution's dimensions.

Pass: executorch.backends.cadence.aot.replace_ops:ReplaceAtenConvolutionWithCadenceConvolutionPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `conv_transpose2d` whose stride, padding, output padding and dilation are all lists of one
element makes `export_to_cadence` raise "list index out of range". ATen repeats such a list for each spatial
dimension. `maybe_remove_or_replace` in replace_ops.py takes the length of the lists for the number of dimensions, so
it also turns such a 2-D `aten.convolution` into `cadence.conv1d`. It should take that number from the weight, and
expand the lists.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x, weight, bias):
        return torch.nn.functional.conv_transpose2d(x, weight, bias, [2], [0], [0], 1, [1])


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.compiler import export_to_cadence

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(1, 3, 5, 5), torch.randn(3, 3, 3, 3), torch.randn(3))
    try:
        program = export_to_cadence(net, inputs).exported_program()
    except Exception as error:
        raise AssertionError(f"The pipeline raises: {error.__cause__ or error}") from error
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
