"""LegalizePreDefinedLayoutOperators permutes the input of a weight's dequantize, so that its other users change too.

Pass: tico.passes.legalize_predefined_layout_operators:LegalizePreDefinedLayoutOperators
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, a dequantized weight that a convolution shares with another operator should stay as it is for that
operator, but it arrives there in Circle's layout. The pass inserts the permute before the dequantize node and updates
that node in place, without checking its users. It should give the convolution its own copy of the dequantize node.
"""

import torch
from tico.passes.decompose_fake_quantize import DecomposeFakeQuantize
from tico.passes.fill_meta_val import FillMetaVal
from tico.passes.legalize_predefined_layout_operators import LegalizePreDefinedLayoutOperators
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(2, 2, 2, 2))

    def forward(self, x):
        weight = torch.fake_quantize_per_tensor_affine(self.weight, 0.1, 128, 0, 255)
        return torch.nn.functional.conv2d(x, weight), weight


def main():
    torch.manual_seed(0)
    net, inputs = Net().eval(), (torch.randn(1, 2, 4, 4),)
    program = torch.export.export(net, inputs)
    PassManager([DecomposeFakeQuantize()]).run(program)
    program = traced_run_decompositions(program)
    PassManager([FillMetaVal(), LegalizePreDefinedLayoutOperators()]).run(program)
    torch.testing.assert_close(program.module()(*inputs)[1], net(*inputs)[1])


if __name__ == "__main__":
    main()
