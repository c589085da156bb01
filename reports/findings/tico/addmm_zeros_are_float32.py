"""DecomposeAddmm makes float32 zeros for a factor of 0, so that an integer addmm gives a float32 result.

Pass: tico.passes.decompose_addmm:DecomposeAddmm
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `torch.addmm(bias, x, y, beta=0)` on int64 tensors should give int64, but the graph gives float32 after
the pass. `tico.convert` then stops in CastMixedTypeArgs with "Type casting doesn't change node's dtype." `call` uses
`torch.zeros(shape)` without a dtype, both for `beta == 0` and for `alpha == 0`. The zeros should have the dtype of the
addmm.
"""

import torch
from tico.passes.decompose_addmm import DecomposeAddmm
from tico.passes.fill_meta_val import FillMetaVal
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def forward(self, bias, x, y):
        return torch.addmm(bias, x, y, beta=0)


def main():
    torch.manual_seed(0)
    net, inputs = Net().eval(), (torch.arange(2), torch.randint(5, (4, 3)), torch.randint(5, (3, 2)))
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([FillMetaVal(), DecomposeAddmm()]).run(program)
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
