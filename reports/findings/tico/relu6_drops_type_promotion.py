"""ConvertToReLU6 ignores type promotion, so that an integer tensor clamped to 0.0 and 6.0 stays an integer tensor.

Pass: tico.passes.convert_to_relu6:ConvertToReLU6
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `x.clamp(0.0, 6.0)` on an int32 tensor should give float32, but the graph gives int32 after the pass.
`tico.convert` succeeds and writes a RELU6 from int32 to float32, which the reference runtime rejects.
`ConvertClampToReLU6.match` looks only at the values of the bounds, and it runs before CastClampMixedTypeArgs can
insert the cast. It should match only when the input and the output have the same dtype.
"""

import torch
from tico.passes.convert_to_relu6 import ConvertToReLU6
from tico.passes.fill_meta_val import FillMetaVal
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def forward(self, x):
        return x.clamp(0.0, 6.0)


def main():
    net, inputs = Net().eval(), (torch.arange(8, dtype=torch.int32),)
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([FillMetaVal(), ConvertToReLU6()]).run(program)
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
