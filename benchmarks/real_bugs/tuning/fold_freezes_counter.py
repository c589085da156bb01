"""torchao's constant_fold freezes a buffer that the model updates with `add_`.

It knows a written buffer only by `copy_` and `put_` in the operator's name, and folds every other write. Found by
reading the pass's source.
"""

import copy

import torch
from torchao.quantization.pt2e.constant_fold import constant_fold

PASS = constant_fold


class Net(torch.nn.Module):
    def __init__(self, by_copy):
        super().__init__()
        self.by_copy = by_copy
        self.register_buffer("count", torch.zeros(3))

    def forward(self, x):
        if self.by_copy:
            self.count.copy_(self.count + 1)
        else:
            self.count.add_(1)
        return x * self.count


def check(net, inputs):
    gm = torch.export.export(copy.deepcopy(net), inputs).module()
    PASS(gm)
    for _ in range(2):
        torch.testing.assert_close(gm(*inputs), net(*inputs))


def right():
    return Net(by_copy=True), (torch.randn(3),)


def wrong():
    return Net(by_copy=False), (torch.randn(3),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
