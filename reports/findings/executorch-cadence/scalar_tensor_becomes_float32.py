"""ReplaceScalarTensorWithFullPass ignores the dtype of scalar_tensor, so integer results become float32.

Pass: executorch.backends.cadence.aot.replace_ops:ReplaceScalarTensorWithFullPass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `x.tril()` on an int64 matrix gives float32 after the pass, because tril decomposes into a
`where` with an int64 `scalar_tensor`. `maybe_remove_or_replace` in replace_ops.py builds the `full` with
`dtype=torch.float32`. It should use the dtype of the node that it replaces.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        return x.tril()


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot.replace_ops import ReplaceScalarTensorWithFullPass
    from executorch.exir import EdgeCompileConfig, to_edge

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.ones(3, 3, dtype=torch.int64),)
    config = EdgeCompileConfig(_skip_dim_order=True)
    edge = to_edge(torch.export.export(net, inputs), compile_config=config)
    program = edge.transform([ReplaceScalarTensorWithFullPass()]).exported_program()
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
