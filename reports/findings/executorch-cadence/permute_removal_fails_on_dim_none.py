"""RemovePermutesAroundElementwiseOps iterates over a reduction's dimensions, which are None for all of them.

Pass: executorch.backends.cadence.aot.remove_ops:RemovePermutesAroundElementwiseOps
Effect: raises
Whole pipeline: Only at opt_level 2.
Tracker: None found.

In executorch 1.4.1, `sum(dim=None, keepdim=True)` between a permute and its inverse makes `export_to_cadence` raise
"'NoneType' object is not iterable" at `opt_level=2`. The pass fails likewise on `mean`. `update_mean_dim` in
backends/transforms/remove_permutes_around_elementwise_ops.py takes `dim` for a list, but the schema makes it
optional. It should leave None as it is.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        return x.permute(0, 3, 1, 2).sum(dim=None, keepdim=True).permute(0, 2, 3, 1)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.compiler import export_to_cadence

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(1, 8, 4, 4),)
    try:
        program = export_to_cadence(net, inputs, opt_level=2).exported_program()
    except Exception as error:
        raise AssertionError(f"The pipeline raises: {error.__cause__ or error}") from error
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
