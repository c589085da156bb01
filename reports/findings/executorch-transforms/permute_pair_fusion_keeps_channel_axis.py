"""FuseTransposeOrPermuteOpPairsPass removes the permutes around a per-channel quantize but keeps its axis.

Pass: executorch.backends.transforms.fuse_transpose_or_permute_op_pairs_pass:FuseTransposeOrPermuteOpPairsPass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: pytorch/executorch#21894

In executorch 1.4.1, a square matrix that is transposed, quantized per channel and transposed back has its scales
applied along the wrong dimension after the pass. With other shapes the graph raises a size mismatch. Cadence's
`apply_exir_ops_passes` gives the same wrong values. `bypass_ops` in fuse_transpose_or_permute_op_pairs_pass.py lists
the per-channel operators, but nothing adjusts their axis. They should be taken off that list.
"""

import torch
from executorch.backends.transforms.fuse_transpose_or_permute_op_pairs_pass import FuseTransposeOrPermuteOpPairsPass
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scales", torch.tensor([0.1, 0.2, 0.5]))
        self.register_buffer("zeros", torch.zeros(3, dtype=torch.int64))

    def forward(self, x):
        quantize = torch.ops.quantized_decomposed.quantize_per_channel
        return quantize(x.t(), self.scales, self.zeros, 0, -127, 127, torch.int8).t()


def main():
    net, x = Net(), torch.ones(3, 3)
    edge = to_edge(torch.export.export(net, (x,)), compile_config=EdgeCompileConfig(_check_ir_validity=False))
    program = edge.transform([FuseTransposeOrPermuteOpPairsPass()]).exported_program()
    torch.testing.assert_close(program.module()(x), net(x))


if __name__ == "__main__":
    main()
