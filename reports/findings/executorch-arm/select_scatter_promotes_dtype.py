"""DecomposeSelectScatterPass doesn't cast the source, so `where` promotes the result to the source's dtype.

Pass: executorch.backends.arm._passes.decompose_select_scatter_pass:DecomposeSelectScatterPass
Effect: silently wrong
Whole pipeline: Yes, in the passes that run before quantization.
Tracker: None found. https://github.com/pytorch/pytorch/pull/171311 is the same mistake in Inductor.

In executorch 1.4.1, `x.select_scatter(src, 0, 1)` with an int32 `x` and a float32 `src` gives float32 after
`transform_for_annotation_pipeline`, while eager casts `src` and gives int32. `call_operator` in
decompose_select_scatter_pass.py passes both to `where` as they are. It should first cast the source to the input's
dtype.
"""

import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec


class Net(torch.nn.Module):
    def forward(self, x, src):
        return x.select_scatter(src, 0, 1)


def transform(net, inputs):
    """Runs the passes that Arm's quantizers run before they annotate."""
    module = torch.export.export(net, inputs).module(check_guards=False)
    return ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(module)


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.zeros(3, 3, dtype=torch.int32), torch.tensor([0.5, 1.5, 2.5]))
    torch.testing.assert_close(transform(net, inputs)(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
