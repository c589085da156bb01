"""RemoveCatFromSliceCopyPass slices an input of the cat directly, so the cat's type promotion is lost.

Pass: executorch.backends.cadence.aot.remove_ops:RemoveCatFromSliceCopyPass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `torch.cat((x, y), 1)[:, 5:7]`, with a float32 `x` and an int32 `y` of four columns each, gives
int32 after `export_to_cadence` instead of float32. The edge verifier accepts this cat, though not one whose first
input is the integer. `maybe_remove_or_replace` in remove_ops.py compares only the ranges. It should also require the
input to have the dtype of the cat.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x, y):
        return torch.cat((x, y), 1)[:, 5:7]


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.compiler import export_to_cadence

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(2, 4), torch.ones(2, 4, dtype=torch.int32))
    program = export_to_cadence(net, inputs).exported_program()
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
