"""ReplacePowWithMulPass treats a whole float exponent as an integer, so an integer base is no longer promoted.

Pass: executorch.backends.cadence.aot.replace_ops:ReplacePowWithMulPass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `x ** 2.0` on an int32 tensor is float32, but after `export_to_cadence` it is the int32 product
`x * x`, which overflows for 50000. `maybe_remove_or_replace` in replace_ops.py never reads the dtypes. It should skip
the node unless its result has the dtype of the base.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        return x**2.0


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.compiler import export_to_cadence

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.tensor([3, 50000], dtype=torch.int32),)
    program = export_to_cadence(net, inputs).exported_program()
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
