"""ReplaceWhereWithFullArgsWithWhereScalar ignores the dtype of the branches, so integer results become float32.

Pass: executorch.backends.cadence.aot.replace_ops:ReplaceWhereWithFullArgsWithWhereScalar
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, a `where` between two int64 `full` tensors gives float32 after the pass, because
`cadence.where_Scalar` always returns float32. `maybe_remove_or_replace` in replace_ops.py compares only the shapes.
It should also require a float32 result.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, mask):
        return torch.where(mask, torch.full((2,), 1), torch.full((2,), 0))


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.replace_ops import ReplaceWhereWithFullArgsWithWhereScalar
    from executorch.exir import EdgeCompileConfig, to_edge

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.tensor([True, False]),)
    config = EdgeCompileConfig(_skip_dim_order=True, _check_ir_validity=False)
    edge = to_edge(torch.export.export(net, inputs), compile_config=config)
    program = edge.transform([ReplaceWhereWithFullArgsWithWhereScalar()]).exported_program()
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
