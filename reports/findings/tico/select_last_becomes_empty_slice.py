"""LowerSelectCopyToSlice does not normalise a negative index, so that index -1 becomes the empty slice from -1 to 0.

Pass: tico.passes.lower_to_slice:LowerSelectCopyToSlice
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `x[:, -1]` should select the last row, but the graph raises after the pass because it reshapes an empty
tensor. `tico.convert` fails with "end(0) must be greater than start (2)". `call` normalises `dim` but sets `end =
index + 1` from the raw index. It should add the size of the dimension to a negative index first.
"""

import torch
from tico.passes.fill_meta_val import FillMetaVal
from tico.passes.lower_to_slice import LowerSelectCopyToSlice
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def forward(self, x):
        return x[:, -1]


def main():
    torch.manual_seed(0)
    net, inputs = Net().eval(), (torch.randn(2, 3, 4),)
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([FillMetaVal(), LowerSelectCopyToSlice()]).run(program)
    try:
        actual = program.module()(*inputs)
    except RuntimeError as error:
        raise AssertionError("The slice for index -1 is empty.") from error
    torch.testing.assert_close(actual, net(*inputs))


if __name__ == "__main__":
    main()
