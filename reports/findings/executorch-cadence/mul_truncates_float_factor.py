"""ReplaceMulTensorWithMulAndFullOpsPass truncates a float factor to an integer when the tensor is int32.

Pass: executorch.backends.cadence.aot.replace_ops:ReplaceMulTensorWithMulAndFullOpsPass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `x * 0.5` on an int32 tensor gives int32 zeros after the pass, instead of float32 halves.
`resolve_full_arg` in replace_ops.py casts the factor to the tensor's type with `int(const_arg)`. It should use the
dtype of the product, or leave the node alone when that differs from the tensor's.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        return x * 0.5


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot.replace_ops import ReplaceMulTensorWithMulAndFullOpsPass

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.tensor([2, 4, 6], dtype=torch.int32),)
    program = torch.export.export(net, inputs)
    ReplaceMulTensorWithMulAndFullOpsPass()(program.graph_module)
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
