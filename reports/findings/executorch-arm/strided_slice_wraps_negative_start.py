"""DecomposeStridedSliceCopyPass wraps a negative bound around the dimension instead of clamping it.

Pass: executorch.backends.arm._passes.decompose_strided_slice_copy_pass:DecomposeStridedSliceCopyPass
Effect: silently wrong
Whole pipeline: Yes. The delegate returns too few elements on TOSA's reference model.
Tracker: None found.

In executorch 1.4.1, `x[:, -100::2]` on a dimension of size 6 gives two columns instead of three. `_fixup_start` in
decompose_strided_slice_copy_pass.py computes `-100 % 6`, which is 2, while slicing clamps the start to 0. `_fixup_end`
does the same. Both should add the size once and then clamp.
"""

import torch
from executorch.backends.arm._passes import DecomposeStridedSliceCopyPass
from executorch.backends.arm.tosa.specification import TosaLoweringContext, TosaSpecification
from executorch.exir import to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        return x[:, -100::2]


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(2, 6),)
    program = to_edge(torch.export.export(net, inputs)).exported_program()
    with TosaLoweringContext(TosaSpecification.create_from_string("TOSA-1.0+FP")):
        module = DecomposeStridedSliceCopyPass()(program.graph_module).graph_module
    torch.testing.assert_close(module(*inputs)[0], net(*inputs))


if __name__ == "__main__":
    main()
