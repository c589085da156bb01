"""ReplaceAtenAvgPoolWithCadenceAvgPoolPass assumes a batch dimension, which an average pool need not have.

Pass: executorch.backends.cadence.aot.replace_ops:ReplaceAtenAvgPoolWithCadenceAvgPoolPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `avg_pool2d` of an input of shape [C, H, W] makes `export_to_cadence` raise "expected 4D tensor",
and so does `avg_pool1d` of one of shape [C, L]. `maybe_remove_or_replace` in replace_ops.py hands the input to
`cadence.avg_pool2d`, which needs four dimensions. It should add a batch dimension around the pool, or leave the node
alone.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.avg_pool2d(x, 2)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.compiler import export_to_cadence

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(3, 4, 4),)
    try:
        program = export_to_cadence(net, inputs).exported_program()
    except Exception as error:
        raise AssertionError(f"The pipeline raises: {error.__cause__ or error}") from error
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
