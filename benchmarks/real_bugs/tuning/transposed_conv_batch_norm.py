"""FuseBatchNormWithConvPass is wrong on a transposed convolution with equal channel counts.

It scales the weight along dimension 0, which in a transposed convolution holds the input channels. Found while trying
fxlab on ExecuTorch 1.4.1.
"""

import torch
from executorch.backends.transforms.fuse_batch_norm_with_conv import FuseBatchNormWithConvPass
from executorch.exir import to_edge

PASS = FuseBatchNormWithConvPass


class Net(torch.nn.Module):
    def __init__(self, conv):
        super().__init__()
        self.conv = conv
        self.norm = torch.nn.BatchNorm2d(3)
        self.norm.running_var.uniform_(2, 9)

    def forward(self, x):
        return self.norm(self.conv(x))


def check(net, inputs):
    expected = net(*inputs)
    edge = to_edge(torch.export.export(net, inputs))
    edge = edge.transform([PASS(edge.exported_program())])
    torch.testing.assert_close(edge.exported_program().module()(*inputs), expected)


def right():
    return Net(torch.nn.Conv2d(3, 3, 2)).eval(), (torch.randn(1, 3, 4, 4),)


def wrong():
    return Net(torch.nn.ConvTranspose2d(3, 3, 2)).eval(), (torch.randn(1, 3, 4, 4),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
