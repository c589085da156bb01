"""AddmmToLinearTransform ignores the beta and alpha of an addmm.

It builds the linear from the three operands, and never reads the keywords. XNNPACK's ConvertToLinearPass shares the
code. Found by reading the pass's source.
"""

import torch
from executorch.backends.transforms.addmm_mm_to_linear import AddmmToLinearTransform
from executorch.exir import EdgeCompileConfig, to_edge

PASS = AddmmToLinearTransform
CONFIG = EdgeCompileConfig(_check_ir_validity=False)  # as for XNNPACK: linear is no core operator


class Net(torch.nn.Module):
    def __init__(self, beta):
        super().__init__()
        self.beta = beta

    def forward(self, x, weight, bias):
        return torch.addmm(bias, x, weight.t(), beta=self.beta)


def check(net, inputs):
    expected = net(*inputs)
    edge = to_edge(torch.export.export(net, inputs), compile_config=CONFIG).transform([PASS()])
    torch.testing.assert_close(edge.exported_program().module()(*inputs), expected)


def right():
    return Net(beta=1), (torch.randn(2, 3), torch.randn(4, 3), torch.randn(4))


def wrong():
    return Net(beta=0.5), (torch.randn(2, 3), torch.randn(4, 3), torch.randn(4))


if __name__ == "__main__":
    check(*right())
    check(*wrong())
