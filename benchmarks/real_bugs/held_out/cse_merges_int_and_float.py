"""CSEPass merges operators whose scalars are equal but of different types.

It compares scalars with ==, for which 2 and 2.0 are the same, though they give results of different dtypes. Found by
reading the pass's source.
"""

import torch
from executorch.exir import EdgeCompileConfig, to_edge
from executorch.exir.passes.cse_pass import CSEPass

PASS = CSEPass


class Net(torch.nn.Module):
    def __init__(self, value):
        super().__init__()
        self.value = value

    def forward(self, x):
        return x.pow(2).neg(), x.pow(self.value).abs()


def check(net, inputs):
    expected = net(*inputs)
    config = EdgeCompileConfig(_check_ir_validity=False)  # as the backends do
    edge = to_edge(torch.export.export(net, inputs), compile_config=config).transform([PASS()])
    torch.testing.assert_close(edge.exported_program().module()(*inputs), expected)


def right():
    return Net(value=2), (torch.arange(3),)


def wrong():
    return Net(value=2.0), (torch.arange(3),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
