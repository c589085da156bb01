"""RemovePermuteBeforeMeanPass recomputes the mean's metadata without its dtype, which fails for an integer input.

Pass: executorch.backends.cadence.aot.remove_ops:RemovePermuteBeforeMeanPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `x.permute(1, 0, 2).mean([0, 1], dtype=torch.float32)` on an integer tensor makes
`export_to_cadence` raise "mean(): could not infer output dtype". `maybe_remove_or_replace` in remove_ops.py calls
`node.target(*fake_args)`. It should pass `node.kwargs` too.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        return x.permute(1, 0, 2).mean([0, 1], dtype=torch.float32)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.compiler import export_to_cadence

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.arange(24).view(2, 3, 4),)
    try:
        program = export_to_cadence(net, inputs).exported_program()
    except Exception as error:
        raise AssertionError(f"The pipeline raises: {error.__cause__ or error}") from error
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
