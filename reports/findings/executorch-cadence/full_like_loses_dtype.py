"""ReplaceFullLikeWithFullPass drops the dtype, so the result takes its dtype from the fill value.

Pass: executorch.backends.cadence.aot.replace_ops:ReplaceFullLikeWithFullPass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: pytorch/executorch#21560

In executorch 1.4.1, `torch.zeros_like(x)` and `torch.full_like(x, 2)` on a float32 tensor give int64 after the pass.
`maybe_remove_or_replace` in replace_ops.py builds the `full` with no keyword arguments. It should pass the dtype of
the node that it replaces.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.zeros_like(x)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot.replace_ops import ReplaceFullLikeWithFullPass
    from executorch.exir import EdgeCompileConfig, to_edge

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(3, 4),)
    config = EdgeCompileConfig(_skip_dim_order=True)
    edge = to_edge(torch.export.export(net, inputs), compile_config=config)
    program = edge.transform([ReplaceFullLikeWithFullPass()]).exported_program()
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
