"""RemovePermutesAroundElementwiseOps reshapes a constant of lower rank where it has to permute it.

Pass: executorch.backends.cadence.aot.remove_ops:RemovePermutesAroundElementwiseOps
Effect: raises
Whole pipeline: Only at opt_level 2.
Tracker: https://github.com/pytorch/executorch/pull/22165 and https://github.com/pytorch/executorch/pull/22958

In executorch 1.4.1, adding a bias of shape [3] between a permute to channels last and the permute back makes
`export_to_cadence` raise "shape '[1]' is invalid for input of size 3". `permute_subgraph` in
backends/transforms/remove_permutes_around_elementwise_ops.py pads the constant's shape, permutes that shape, cuts it
back to the constant's rank and makes a view of it. With a bias of shape [4, 5, 3] the view succeeds, and the result is
silently wrong. It should view the constant at the full rank and then permute it.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.randn(3))

    def forward(self, x):
        return (x.permute(0, 2, 3, 1) + self.bias).permute(0, 3, 1, 2)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.compiler import export_to_cadence

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(2, 3, 4, 5),)
    try:
        program = export_to_cadence(net, inputs, opt_level=2).exported_program()
    except Exception as error:
        raise AssertionError(f"The pipeline raises: {error.__cause__ or error}") from error
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
