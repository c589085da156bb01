"""FuseMMWithAdd moves an add above a view without checking that the bias still meets the same elements.

Pass: executorch.backends.cadence.aot.fuse_ops:FuseMMWithAdd
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `(a @ b).view(2, 2, 2) + c`, with a product of shape [2, 4] and `c` of shape [2, 1], gives wrong
values after `export_to_cadence`. Where the add broadcasts the view, the shape is wrong too. `maybe_remove_or_replace`
in fuse_ops.py only checks that the bias is broadcastable with the product, although it was added to the view. It
should fuse across a view only if the bias lines up with both shapes in the same way, as a vector does when the view
keeps the last dimension.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, a, b, c):
        return (a @ b).view(2, 2, 2) + c


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.compiler import export_to_cadence

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(2, 5), torch.randn(5, 4), torch.randn(2, 1))
    program = export_to_cadence(net, inputs).exported_program()
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
