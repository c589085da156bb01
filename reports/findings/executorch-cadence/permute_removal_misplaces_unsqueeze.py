"""RemovePermutesAroundElementwiseOps uses two different positions for an unsqueeze, so the new dimension moves.

Pass: executorch.backends.cadence.aot.remove_ops:RemovePermutesAroundElementwiseOps
Effect: silently wrong
Whole pipeline: Yes.
Tracker: pytorch/executorch#21551

In executorch 1.4.1, `x.transpose(0, 2).unsqueeze(2).permute(3, 1, 2, 0)` on a [2, 4, 3] tensor has shape [2, 4, 1,
3], but after the pass it has shape [1, 2, 4, 3]. The code is inherited from
transforms/remove_permutes_around_elementwise_ops.py. `_adapt_permute_across_view` assumes that the new dimension
stays at `index`, while `permute_subgraph` moves it to `permute[index]`. Both should use the same position.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        return x.transpose(0, 2).unsqueeze(2).permute(3, 1, 2, 0)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.remove_ops import RemovePermutesAroundElementwiseOps
    from executorch.exir import EdgeCompileConfig, to_edge

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(2, 4, 3),)
    config = EdgeCompileConfig(_skip_dim_order=True)
    edge = to_edge(torch.export.export(net, inputs), compile_config=config)
    program = edge.transform([RemovePermutesAroundElementwiseOps()]).exported_program()
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
