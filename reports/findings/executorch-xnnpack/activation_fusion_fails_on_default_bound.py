"""FuseActivationPass reads both bounds of `hardtanh`, but the graph leaves out an upper bound that is the default.

Pass: executorch.backends.xnnpack._passes.fuse_activation_pass:FuseActivationPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, lowering an addition followed by `nn.Hardtanh(0, 1)` raises "IndexError: tuple index out of range".
The integer 1 is the schema's default for `max_val`, so the node has only two arguments.
`get_output_min_max_from_activation` in fuse_activation_pass.py reads `args[2]` whenever there is more than one. It
should default each bound separately. A hardtanh that isn't fused fails in the same way in op_hardtanh.py.
"""

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.activation = torch.nn.Hardtanh(0, 1)

    def forward(self, x):
        return self.activation(x + x)


def main():
    torch.manual_seed(0)
    net, inputs = Net().eval(), (torch.randn(2, 3),)
    net(*inputs)
    program = torch.export.export(net, inputs)
    try:
        to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    except Exception as error:
        raise AssertionError("eager runs the model, but lowering it raises") from error


if __name__ == "__main__":
    main()
