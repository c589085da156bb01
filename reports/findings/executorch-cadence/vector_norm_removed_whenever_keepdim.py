"""RemoveNopLinalgVectorNormOpPass never reaches its size check, so it removes every norm with dim and keepdim.

Pass: executorch.backends.cadence.aot.remove_ops:RemoveNopLinalgVectorNormOpPass
Effect: silently wrong
Whole pipeline: No: export_to_cadence decomposes the norm before the pass sees it.
Tracker: None found.

In executorch 1.4.1, `vector_norm(x, dim=1, keepdim=True)` on a [3, 4] tensor gives `x` itself after the pass,
instead of a [3, 1] tensor. `maybe_remove_or_replace` in remove_ops.py checks the sizes only under `len(node.args) <
4`, a case for which it has already returned. The check should always run. Even over a dimension of size 1 the norm
is `abs(x)`, not `x`.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.linalg.vector_norm(x, dim=1, keepdim=True)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot.remove_ops import RemoveNopLinalgVectorNormOpPass
    from executorch.exir import EdgeCompileConfig, to_edge

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(3, 4),)
    config = EdgeCompileConfig(_check_ir_validity=False, preserve_ops=[torch.ops.aten.linalg_vector_norm.default])
    edge = to_edge(torch.export.export(net, inputs), compile_config=config)
    program = edge.transform([RemoveNopLinalgVectorNormOpPass()]).exported_program()
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
