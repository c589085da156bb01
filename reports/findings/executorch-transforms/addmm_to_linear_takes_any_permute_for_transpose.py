"""AddmmToLinearTransform takes every permute for a transpose, so an identity permute transposes the weight.

Pass: executorch.backends.transforms.addmm_mm_to_linear:AddmmToLinearTransform
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `x @ w.permute(0, 1)` becomes `linear(x, w)`, which computes `x @ w.T`. With a square weight the
values are wrong, and with any other weight the pass raises. Lowering with VulkanPartitioner makes the same rewrite.
`replace_addmm_mm_with_linear` in addmm_mm_to_linear.py checks that the operand is a `permute_copy` but never reads
its dimensions. It should skip the node unless they, once normalised, are `[1, 0]`.
"""

import torch
from executorch.backends.transforms.addmm_mm_to_linear import AddmmToLinearTransform
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(4, 4))

    def forward(self, x):
        return x @ self.weight.permute(0, 1)


def main():
    torch.manual_seed(0)
    net, x = Net(), torch.randn(3, 4)
    edge = to_edge(torch.export.export(net, (x,)), compile_config=EdgeCompileConfig(_check_ir_validity=False))
    program = edge.transform([AddmmToLinearTransform()]).exported_program()
    torch.testing.assert_close(program.module()(x), net(x))


if __name__ == "__main__":
    main()
