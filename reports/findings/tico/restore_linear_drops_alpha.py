"""RestoreLinear ignores the keyword arguments of addmm, so that the factors alpha and beta are lost.

Pass: tico.passes.restore_linear:RestoreLinear
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `torch.addmm(bias, x, w.t(), alpha=0.5)` should give `bias + 0.5 * x @ w.T`, but the converted model
gives `bias + x @ w.T`. `call` builds `aten.linear` from `node.args` and never reads `node.kwargs`. It should leave an
addmm whose alpha or beta is not 1 to DecomposeAddmm.
"""

import torch
from tico.passes.fill_meta_val import FillMetaVal
from tico.passes.restore_linear import RestoreLinear
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def forward(self, bias, x, w):
        return torch.addmm(bias, x, w.t(), alpha=0.5)


def main():
    torch.manual_seed(0)
    net, inputs = Net().eval(), (torch.randn(4), torch.randn(3, 4), torch.randn(4, 4))
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([FillMetaVal(), RestoreLinear()]).run(program)
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
