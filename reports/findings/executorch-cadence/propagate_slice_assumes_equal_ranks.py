"""PropagateSlice indexes each operand's shape with the output's dimension, which fails for a lower rank.

Pass: executorch.backends.cadence.aot.reorder_ops:PropagateSlice
Effect: raises
Whole pipeline: Not tried: no pipeline in the package uses this pass.
Tracker: pytorch/executorch#22661

In executorch 1.4.1, `(x + bias)[:, 1:]` with a matrix `x` and a vector `bias` makes the pass raise "IndexError:
tuple index out of range". So does `(2 * x)[1:]`. `_swap_binary_elementwise_slice` in reorder_ops.py reads
`shape[slice_dim]` of both operands. It should align the dimensions from the right, as broadcasting does, and leave
alone an operand that lacks the sliced one.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x, bias):
        return (x + bias)[:, 1:]


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.reorder_ops import PropagateSlice
    from executorch.exir import EdgeCompileConfig, to_edge

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(3, 4), torch.randn(4))
    config = EdgeCompileConfig(_skip_dim_order=True)
    edge = to_edge(torch.export.export(net, inputs), compile_config=config)
    try:
        program = edge.transform([PropagateSlice()]).exported_program()
        actual = program.module()(*inputs)
    except Exception as error:
        raise AssertionError(f"The pass or its graph raises: {error.__cause__ or error}") from error
    torch.testing.assert_close(actual, net(*inputs))


if __name__ == "__main__":
    main()
