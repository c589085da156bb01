"""AccumulateIndexPutPass turns accumulation into a gather, an add and a plain write, so a repeated index keeps only one
value.

Pass: executorch.backends.arm._passes.accumulate_index_put_pass:AccumulateIndexPutPass
Effect: silently wrong
Whole pipeline: Yes, in the passes that run before quantization.
Tracker: None found.

In executorch 1.4.1, `x.index_put((index,), values, accumulate=True)` adds only one of the values that share an index.
`call_operator` in accumulate_index_put_pass.py computes `x[index] + values` and writes that without accumulation. The
float flow delegates the operator too, and TOSA's reference model then calls the graph unpredictable, since SCATTER
writes an index twice. The pass should sum the values of equal indices, or the operator should be left alone unless its
indices are known to differ.
"""

import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("index", torch.tensor([0, 1, 0]))

    def forward(self, x, values):
        return x.index_put((self.index,), values, accumulate=True)


def transform(net, inputs):
    """Runs the passes that Arm's quantizers run before they annotate."""
    module = torch.export.export(net, inputs).module(check_guards=False)
    return ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(module)


def main():
    net, inputs = Net(), (torch.zeros(2, 3), torch.ones(3, 3))
    expected = net(*inputs)
    torch.testing.assert_close(transform(net, inputs)(*inputs), expected)


if __name__ == "__main__":
    main()
