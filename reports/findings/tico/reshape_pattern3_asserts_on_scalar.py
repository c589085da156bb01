"""RemoveRedundantReshapePattern3 asserts that an add has two tensor operands, so that a scalar stops the conversion.

Pass: tico.passes.remove_redundant_reshape:RemoveRedundantReshapePattern3
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `(x + 1.0).softmax(-1).reshape(-1)` does not match the pattern and should be left alone, but the pass
raises "AssertionError: <class 'float'>". While it is still matching, `call` asserts `isinstance(reshape_3,
torch.fx.Node)` on the second operand of the add. It should skip the node when either operand is not a node.
"""

import torch
from tico.passes.convert_layout_op_to_reshape import ConvertLayoutOpToReshape
from tico.passes.fill_meta_val import FillMetaVal
from tico.passes.remove_redundant_reshape import RemoveRedundantReshapePattern3
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def forward(self, x):
        return (x + 1.0).softmax(-1).reshape(-1)


def main():
    torch.manual_seed(0)
    net, inputs = Net().eval(), (torch.randn(3, 4),)
    program = traced_run_decompositions(torch.export.export(net, inputs))
    try:
        PassManager([FillMetaVal(), ConvertLayoutOpToReshape(), RemoveRedundantReshapePattern3()]).run(program)
    except AssertionError as error:
        raise AssertionError("The pass fails on an add with a scalar operand.") from error
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
