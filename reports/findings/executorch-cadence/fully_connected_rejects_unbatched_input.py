"""ReplaceLinearWithFullyConnectedOpPass accepts a 1-D input, which the fully connected operators reject.

Pass: executorch.backends.cadence.aot.replace_ops:ReplaceLinearWithFullyConnectedOpPass
Effect: raises
Whole pipeline: Only at opt_level 2.
Tracker: None found.

In executorch 1.4.1, quantizing and lowering `Linear(2, 4)` with an input of shape [2] at opt_level 2 raises
"expected batch size of 1". A float linear layer fails in the same way if it reaches the pass undecomposed.
`maybe_remove_or_replace` in replace_ops.py takes the empty product of the leading dimensions for a batch of 1, but
the meta kernels in ops_registrations.py check `src.size(0) == 1`. The pass should skip 1-D inputs, or the kernels
should check the product of the leading dimensions.
"""

import typing

import torch
import typing_extensions


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.compiler import quantize_and_export_to_cadence

    torch.manual_seed(0)
    net, x = torch.nn.Linear(2, 4).eval(), torch.randn(2)
    try:
        quantize_and_export_to_cadence(net, (x,), opt_level=2)
    except Exception as error:
        raise AssertionError(f"Lowering raises: {error.__cause__ or error}") from error


if __name__ == "__main__":
    main()
