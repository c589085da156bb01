"""RemovePermuteBeforeMeanPass iterates over the mean's dimensions, which are None for a mean over all of them.

Pass: executorch.backends.cadence.aot.remove_ops:RemovePermuteBeforeMeanPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `x.permute(1, 0, 2).mean(dim=None)` makes `export_to_cadence` raise "'NoneType' object is not
iterable". `maybe_remove_or_replace` in remove_ops.py takes `dim` for a list, but the schema makes it optional. It
should read None as every dimension.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        return x.permute(1, 0, 2).mean(dim=None)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.compiler import export_to_cadence

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(2, 3, 4),)
    try:
        program = export_to_cadence(net, inputs).exported_program()
    except Exception as error:
        raise AssertionError(f"The pipeline raises: {error.__cause__ or error}") from error
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
