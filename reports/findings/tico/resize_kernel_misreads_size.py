"""LowerToResizeNearestNeighbor emits an operator whose eager kernel misreads `size`, so that the graph cannot run.

Pass: tico.passes.lower_to_resize_nearest_neighbor:LowerToResizeNearestNeighbor
Effect: raises
Whole pipeline: No: the Circle model is right, and only the lowered graph fails when it is run in PyTorch.
Tracker: None found.

In tico 0.3.0, the graph of `interpolate(x, scale_factor=2)` should still run after the pass, but it raises
IndexError. The mistake is in the kernel of `circle_custom::resize_nearest_neighbor` in
`tico/utils/register_custom_op.py`, which reads `size[1]` and `size[2]`. The pass and the fake kernel both take `size`
to be [H, W], so the eager kernel should read `size[0]` and `size[1]`.
"""

import torch
from tico.passes.fill_meta_val import FillMetaVal
from tico.passes.lower_to_resize_nearest_neighbor import LowerToResizeNearestNeighbor
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.interpolate(x, scale_factor=2)


def main():
    torch.manual_seed(0)
    net, inputs = Net().eval(), (torch.randn(1, 3, 4, 4),)
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([FillMetaVal(), LowerToResizeNearestNeighbor()]).run(program)
    try:
        actual = program.module()(*inputs)
    except IndexError as error:
        raise AssertionError("The kernel reads past the end of size.") from error
    torch.testing.assert_close(actual, net(*inputs))


if __name__ == "__main__":
    main()
