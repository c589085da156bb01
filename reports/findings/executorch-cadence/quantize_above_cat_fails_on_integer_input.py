"""AdvanceQuantizeOpAboveDefChainPass quantizes every input of a cat, even an integer one that the cat promotes.

Pass: executorch.backends.cadence.aot.reorder_ops:AdvanceQuantizeOpAboveDefChainPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, a linear layer on the cat of a float32 and an int32 tensor makes `quantize_and_export_to_cadence`
raise "Expecting input to have dtype torch.float32, but got dtype: torch.int32". The edge verifier accepts this cat,
though not one whose first input is the integer. `advance_quantize_op` in reorder_ops.py never reads the dtypes. It
should advance the quantize only if every input has the dtype of the cat.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 3)

    def forward(self, x, y):
        return self.linear(torch.cat((x, y), 1))


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.compiler import quantize_and_export_to_cadence

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(2, 4), torch.ones(2, 4, dtype=torch.int32))
    try:
        quantize_and_export_to_cadence(net, inputs)
    except Exception as error:
        raise AssertionError(f"The pipeline raises: {error.__cause__ or error}") from error


if __name__ == "__main__":
    main()
