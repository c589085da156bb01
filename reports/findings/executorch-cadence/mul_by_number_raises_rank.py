"""ReplaceMulTensorWithMulAndFullOpsPass gives the factor shape [1], so a product without dimensions gains one.

Pass: executorch.backends.cadence.aot.replace_ops:ReplaceMulTensorWithMulAndFullOpsPass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `x.sum() * 2` has shape `[]`, but after the pass it has shape `[1]`. `maybe_remove_or_replace`
in replace_ops.py always builds `full([1], factor)`. It should use the shape `[]` when the tensor has no dimensions.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        return x.sum() * 2


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot.replace_ops import ReplaceMulTensorWithMulAndFullOpsPass

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(3, 4),)
    program = torch.export.export(net, inputs)
    ReplaceMulTensorWithMulAndFullOpsPass()(program.graph_module)
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
