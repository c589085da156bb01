"""ConvertConv3dToConv2d gives its result no shape metadata, so that it fails on a Conv3d that reads that result.

Pass: tico.passes.convert_conv3d_to_conv2d:ConvertConv3dToConv2d
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, two Conv3d layers with nothing between them should convert, but `extract_shape` raises a bare
AssertionError. `convert` replaces the first layer with `propagate_meta=False`, and the same call then reads
`meta["val"]` of the replacement before FillMetaVal can run. With a ReLU between the layers the model converts. The
likely fix is to pass `propagate_meta=True`.
"""

import torch
from tico.passes.convert_conv3d_to_conv2d import ConvertConv3dToConv2d
from tico.passes.fill_meta_val import FillMetaVal
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Conv3d(2, 2, 1)
        self.second = torch.nn.Conv3d(2, 2, 2)

    def forward(self, x):
        return self.second(self.first(x))


def main():
    torch.manual_seed(0)
    net, inputs = Net().eval(), (torch.randn(1, 2, 3, 4, 4),)
    program = traced_run_decompositions(torch.export.export(net, inputs))
    try:
        PassManager([FillMetaVal(), ConvertConv3dToConv2d()]).run(program)
    except AssertionError as error:
        raise AssertionError("The pass fails on the second Conv3d.") from error
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
