"""FuseMMWithAdd ignores the add's alpha, so the scale of the second operand is lost.

Pass: executorch.backends.cadence.aot.fuse_ops:FuseMMWithAdd
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `torch.add(a @ b, c, alpha=2)` gives `a @ b + c` after the pass, instead of `a @ b + 2 * c`.
`maybe_remove_or_replace` in fuse_ops.py builds `addmm(c, a, b)` without reading the add's keyword arguments. It
should skip adds whose alpha is not 1, or pass the factor on as addmm's `beta` or `alpha`, depending on which operand
it scales.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, a, b, c):
        return torch.add(a @ b, c, alpha=2)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot.fuse_ops import FuseMMWithAdd
    from executorch.exir import EdgeCompileConfig, to_edge

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(3, 4), torch.randn(4, 4), torch.randn(3, 4))
    config = EdgeCompileConfig(_skip_dim_order=True)
    edge = to_edge(torch.export.export(net, inputs), compile_config=config)
    program = edge.transform([FuseMMWithAdd()]).exported_program()
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
