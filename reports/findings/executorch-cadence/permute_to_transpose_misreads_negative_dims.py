"""ReplacePermuteWithTransposePass counts a negative dimension as moved, so it transposes dimensions that stay.

Pass: executorch.backends.cadence.aot.replace_ops:ReplacePermuteWithTransposePass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `x.permute(0, -2, -1)` leaves a 3-D tensor as it is, but after `export_to_cadence` its last two
dimensions are swapped. `maybe_remove_or_replace` in replace_ops.py compares each entry of the permutation with its
position, and takes any two that differ for a swap. It should first take each entry modulo the rank.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        return x.permute(0, -2, -1)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.compiler import export_to_cadence

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(2, 4, 3),)
    program = export_to_cadence(net, inputs).exported_program()
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
