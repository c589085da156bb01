"""Conv1dUnsqueezePass unsqueezes a weight once per convolution, so a shared weight ends up with five dimensions.

Pass: executorch.backends.xnnpack._passes.conv1d_unsqueeze_pass:Conv1dUnsqueezePass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, lowering a model that calls one `nn.Conv1d` twice raises "expected stride to be a single integer
value or a list of 3 values to match the convolution dimensions, but got stride=[1, 1]". `call` in
conv1d_unsqueeze_pass.py runs `unsqueeze_kernel_weights` for every convolution, and each run adds a dimension to the
stored parameter. It should unsqueeze each weight only once.
"""

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv1d(2, 2, 1)

    def forward(self, x):
        return self.conv(self.conv(x))


def main():
    torch.manual_seed(0)
    net, inputs = Net().eval(), (torch.randn(2, 2, 3),)
    net(*inputs)
    program = torch.export.export(net, inputs)
    try:
        to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    except Exception as error:
        raise AssertionError("eager runs the model, but lowering it raises") from error


if __name__ == "__main__":
    main()
