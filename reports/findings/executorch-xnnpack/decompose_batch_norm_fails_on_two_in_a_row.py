"""DecomposeBatchNorm gives its new nodes no meta["val"], so a second batch norm right after the first raises.

Pass: executorch.backends.xnnpack._passes.decompose_batch_norm:DecomposeBatchNorm
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, two BatchNorm2d layers in a row make the pass raise `KeyError: 'val'`, and lowering with
XnnpackPartitioner fails in the same way. `replace_bn_node_with_conv` in decompose_batch_norm.py replaces the first
batch norm with a convolution that has no metadata, and `can_decompose_batch_norm` then reads `meta["val"]` of the
second one's input. The node that replaces a batch norm's output should take over that output's `meta["val"]`.
"""

import torch
from executorch.backends.xnnpack._passes import XNNPACKPassManager
from executorch.backends.xnnpack._passes.decompose_batch_norm import DecomposeBatchNorm
from executorch.exir import to_edge


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.BatchNorm2d(3)
        self.second = torch.nn.BatchNorm2d(3)

    def forward(self, x):
        return self.second(self.first(x))


def main():
    torch.manual_seed(0)
    net, x = Net().eval(), torch.randn(1, 3, 4, 4)
    program = to_edge(torch.export.export(net, (x,))).exported_program()
    try:
        program = XNNPACKPassManager(program, [DecomposeBatchNorm]).transform()
    except Exception as error:
        raise AssertionError(f"The pass raises: {error.__cause__ or error!r}") from error
    torch.testing.assert_close(program.module()(x), net(x))


if __name__ == "__main__":
    main()
