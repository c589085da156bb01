"""ConvertConv3dToConv2d pads both sides by half the kernel for "same", so that an even kernel enlarges the output.

Pass: tico.passes.convert_conv3d_to_conv2d:ConvertConv3dToConv2d
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `Conv3d(2, 4, 2, padding="same")` should keep a volume of (2, 3, 3), but it converts without an error to
a graph that gives (3, 4, 4). `_parse_3d_padding` returns `kernel // 2` for both sides, which is right only for an odd
kernel without dilation. The total padding should be `dilation * (kernel - 1)`, with the odd element at the end.
"""

import torch
from tico.passes.convert_conv3d_to_conv2d import ConvertConv3dToConv2d
from tico.passes.fill_meta_val import FillMetaVal
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


def main():
    torch.manual_seed(0)
    net, inputs = torch.nn.Conv3d(2, 4, 2, padding="same").eval(), (torch.randn(1, 2, 2, 3, 3),)
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([FillMetaVal(), ConvertConv3dToConv2d()]).run(program)
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
