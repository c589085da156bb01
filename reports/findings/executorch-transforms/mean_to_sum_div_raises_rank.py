"""MeanToSumDiv divides by a tensor of shape [1], so a mean over every dimension gains a dimension.

Pass: executorch.backends.transforms.mean_to_sum_div:MeanToSumDiv
Effect: silently wrong
Whole pipeline: Not tried: no pipeline in the package uses this pass.
Tracker: None found.

In executorch 1.4.1, `x.mean(dim=[0, 1])` on a matrix has shape `[]`, but after the pass it has shape `[1]`.
`call_operator` in mean_to_sum_div.py builds the divisor with `full([1], size)`, and the sum is broadcast against it.
Building the divisor with `full([], size)` would keep the shape.
"""

import torch
from executorch.backends.transforms.mean_to_sum_div import MeanToSumDiv
from executorch.exir import to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        return x.mean(dim=[0, 1])


def main():
    torch.manual_seed(0)
    net, x = Net(), torch.randn(3, 4)
    program = to_edge(torch.export.export(net, (x,))).transform([MeanToSumDiv()]).exported_program()
    torch.testing.assert_close(program.module()(x), net(x))


if __name__ == "__main__":
    main()
