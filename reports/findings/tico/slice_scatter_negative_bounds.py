"""DecomposeSliceScatter does not normalise negative bounds, so that it concatenates the wrong parts of the input.

Pass: tico.passes.decompose_slice_scatter:DecomposeSliceScatter
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `x[:, -2:] = y` on a tensor of shape (2, 5) should keep that shape, but the graph gives (2, 7) after
the pass. A negative end, as in `x[:, 1:-1] = y`, gives (2, 9). `tico.convert` succeeds, and the reference runtime
then rejects the CONCATENATION. `call` uses the raw bounds in `0 < start` and `start + end`. It should wrap and clamp
`start` to the size of the dimension, and begin the last slice at `start` plus the length of `src`.
"""

import torch
from tico.passes.decompose_slice_scatter import DecomposeSliceScatter
from tico.passes.fill_meta_val import FillMetaVal
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def forward(self, x, y):
        x = x.clone()
        x[:, -2:] = y
        return x


def main():
    torch.manual_seed(0)
    net, inputs = Net().eval(), (torch.randn(2, 5), torch.randn(2, 2))
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([FillMetaVal(), DecomposeSliceScatter()]).run(program)
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
