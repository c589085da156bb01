"""AddmmToLinearTransform never reads the `alpha` and `beta` of addmm, so both factors are lost.

Pass: executorch.backends.transforms.addmm_mm_to_linear:AddmmToLinearTransform
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `torch.addmm(bias, x, w.t(), alpha=0.5, beta=2)` becomes `linear(x, w, bias)`, which scales neither
term. Lowering with VulkanPartitioner makes the same rewrite. `replace_addmm_mm_with_linear` in addmm_mm_to_linear.py
builds the linear node from `node.args` alone. It should skip an addmm whose `alpha` or `beta` isn't 1.
"""

import torch
from executorch.backends.transforms.addmm_mm_to_linear import AddmmToLinearTransform
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(5, 4))
        self.bias = torch.nn.Parameter(torch.randn(5))

    def forward(self, x):
        return torch.addmm(self.bias, x, self.weight.t(), alpha=0.5, beta=2)


def main():
    torch.manual_seed(0)
    net, x = Net(), torch.randn(3, 4)
    edge = to_edge(torch.export.export(net, (x,)), compile_config=EdgeCompileConfig(_check_ir_validity=False))
    program = edge.transform([AddmmToLinearTransform()]).exported_program()
    torch.testing.assert_close(program.module()(x), net(x))


if __name__ == "__main__":
    main()
