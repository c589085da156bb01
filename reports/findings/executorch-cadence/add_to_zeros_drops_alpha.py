"""RemoveNopAddOpPass ignores alpha, so zeros plus a scaled tensor becomes the unscaled tensor.

Pass: executorch.backends.cadence.aot.remove_ops:RemoveNopAddOpPass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `torch.add(torch.zeros(3, 4), x, alpha=2)` gives `x` after the pass, instead of `2 * x`.
`maybe_remove_or_replace` in remove_ops.py returns the second operand whenever the first is all zeros. It should do
so only when alpha is 1.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.add(torch.zeros(3, 4), x, alpha=2)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot.remove_ops import RemoveNopAddOpPass
    from executorch.exir import EdgeCompileConfig, to_edge

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(3, 4),)
    config = EdgeCompileConfig(_skip_dim_order=True)
    edge = to_edge(torch.export.export(net, inputs), compile_config=config)
    program = edge.transform([RemoveNopAddOpPass()]).exported_program()
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
