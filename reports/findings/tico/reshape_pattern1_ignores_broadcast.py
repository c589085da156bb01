"""RemoveRedundantReshapePattern1 ignores the other operand of the mul, so that the result keeps a leading dimension.

Pass: tico.passes.remove_redundant_reshape:RemoveRedundantReshapePattern1
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, the program below should give shape (2, 4, 3), but the converted model gives (1, 2, 4, 3). `call`
removes the reshapes around the permute and the mul, but the other operand still has rank 4 and broadcasts the product
back to that rank. The pass should match only when the other operand is a scalar or has a rank of at most 3.
"""

import torch
from tico.passes.convert_layout_op_to_reshape import ConvertLayoutOpToReshape
from tico.passes.fill_meta_val import FillMetaVal
from tico.passes.remove_redundant_reshape import RemoveRedundantReshapePattern1
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def forward(self, x, scale):
        return (x.unsqueeze(0).permute(0, 1, 3, 2) * scale).squeeze(0)


def main():
    torch.manual_seed(0)
    net, inputs = Net().eval(), (torch.randn(2, 3, 4), torch.randn(1, 1, 4, 1))
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([FillMetaVal(), ConvertLayoutOpToReshape(), RemoveRedundantReshapePattern1()]).run(program)
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
