"""LowerCopy replaces a copy with its source, so that the cast to the destination's dtype is lost.

Pass: tico.passes.lower_copy:LowerCopy
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, copying an int32 tensor into a float32 tensor should give float32, but the converted model returns
int32. `call` compares only the shapes of `dst` and `src`, although `aten.copy` also converts the dtype. It should
insert `_to_copy` with the dtype of `dst` when the two differ, in the branch that broadcasts as well.
"""

import torch
from tico.passes.fill_meta_val import FillMetaVal
from tico.passes.lower_copy import LowerCopy
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def forward(self, x, y):
        x = x.clone()
        x.copy_(y)
        return x


def main():
    net, inputs = Net().eval(), (torch.zeros(8), torch.arange(8, dtype=torch.int32))
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([FillMetaVal(), LowerCopy()]).run(program)
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
