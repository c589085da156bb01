"""FuseLeadingUnsqueezeReshape shifts negative permute dimensions too, so that the new permutation is invalid.

Pass: tico.passes.fuse_leading_unsqueeze_reshape:FuseLeadingUnsqueezeReshape
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `x.reshape(2, 3, 4).permute(0, -1, 1).unsqueeze(0)` should become a permute by [0, 1, 3, 2], but it
becomes one by [0, 1, 0, 2]. `tico.convert` succeeds, and the reference runtime then rejects the TRANSPOSE. `call`
computes `d + k` for every dimension, which turns -1 into 0. It should take each dimension modulo the rank first.
"""

import torch
from tico.passes.convert_layout_op_to_reshape import ConvertLayoutOpToReshape
from tico.passes.fill_meta_val import FillMetaVal
from tico.passes.fuse_leading_unsqueeze_reshape import FuseLeadingUnsqueezeReshape
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def forward(self, x):
        return x.reshape(2, 3, 4).permute(0, -1, 1).unsqueeze(0)


def main():
    torch.manual_seed(0)
    net, inputs = Net().eval(), (torch.randn(6, 4),)
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([FillMetaVal(), ConvertLayoutOpToReshape(), FuseLeadingUnsqueezeReshape()]).run(program)
    try:
        actual = program.module()(*inputs)
    except RuntimeError as error:
        raise AssertionError("The fused permutation is invalid.") from error
    torch.testing.assert_close(actual, net(*inputs))


if __name__ == "__main__":
    main()
