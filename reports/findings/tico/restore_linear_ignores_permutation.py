"""RestoreLinear takes every permute for a transpose, so that a weight behind an identity permute is transposed.

Pass: tico.passes.restore_linear:RestoreLinear
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `x @ w.permute(0, 1)` should give `x @ w`, but with a square `w` the converted model gives `x @ w.T`.
`call` has a check for `dims != [1, 0]`, but only for `aten.permute_copy`, which the preceding condition has already
excluded. The check should apply to `aten.permute`, with normalised dimensions, in both the mm and the addmm branch.
"""

import torch
from tico.passes.fill_meta_val import FillMetaVal
from tico.passes.restore_linear import RestoreLinear
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def forward(self, x, w):
        return x @ w.permute(0, 1)


def main():
    torch.manual_seed(0)
    net, inputs = Net().eval(), (torch.randn(3, 4), torch.randn(4, 4))
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([FillMetaVal(), RestoreLinear()]).run(program)
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
