"""Inductor's sink_cat_after_pointwise is wrong when a cat promotes its operands.

It applies the tanh or relu to each operand before the cat, in that operand's own dtype: tanh loses precision, and relu
raises on a bool. Found by reading the pass's source.
"""

import torch
from torch._inductor.fx_passes.pre_grad import sink_cat_after_pointwise

PASS = sink_cat_after_pointwise


class Net(torch.nn.Module):
    def forward(self, x, y):
        return torch.cat([x, y]).tanh()


def check(net, inputs):
    expected = net(*inputs)
    torch.compiler.reset()
    compiled = torch.compile(net, backend=lambda gm, _: PASS(gm))
    torch.testing.assert_close(compiled(*inputs), expected)


def right():
    return Net(), (torch.randn(8), torch.randn(8))


def wrong():
    return Net(), (torch.randn(8), torch.randn(8).bfloat16())


if __name__ == "__main__":
    check(*right())
    check(*wrong())
