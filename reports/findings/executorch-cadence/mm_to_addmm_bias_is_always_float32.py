"""ReplaceMMWithAddMMPass always makes a float32 bias, so a matrix product of another dtype becomes invalid.

Pass: executorch.backends.cadence.aot.replace_ops:ReplaceMMWithAddMMPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, the product of two int32 matrices becomes an addmm with mismatched dtypes. The edge verifier
rejects it, and without the verifier it raises when run. `maybe_remove_or_replace` in replace_ops.py builds the zero
bias with `dtype=torch.float32`. It should use the dtype of the product.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, a, b):
        return a @ b


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot.replace_ops import ReplaceMMWithAddMMPass
    from executorch.exir import EdgeCompileConfig, to_edge

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.ones(3, 4, dtype=torch.int32), torch.ones(4, 4, dtype=torch.int32))
    config = EdgeCompileConfig(_skip_dim_order=True)
    edge = to_edge(torch.export.export(net, inputs), compile_config=config)
    try:
        program = edge.transform([ReplaceMMWithAddMMPass()]).exported_program()
        actual = program.module()(*inputs)
    except Exception as error:
        raise AssertionError(f"The pass or its graph raises: {error.__cause__ or error}") from error
    torch.testing.assert_close(actual, net(*inputs))


if __name__ == "__main__":
    main()
