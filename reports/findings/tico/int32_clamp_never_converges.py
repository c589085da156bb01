"""CastClampMixedTypeArgs takes every Python int for int64, so that it recasts the bounds of an int32 clamp forever.

Pass: tico.passes.cast_clamp_mixed_type_args:CastClampMixedTypeArgs
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `x.clamp(0, 2)` on an int32 tensor cannot be converted. `_convert_arg` compares
`torch.tensor(arg).dtype`, which is int64, with the int32 output, replaces the bound with the same `int(arg)` and
reports a change. PassManager therefore repeats the pass until it raises "Loop iterated for 1000 times". The run of
`tico.convert` was stopped after 40 such rounds, each with the same graph. The pass should report a change only when
the Python type of the bound changes.
"""

import torch
from tico.passes.cast_clamp_mixed_type_args import CastClampMixedTypeArgs
from tico.utils.convert import traced_run_decompositions


class Net(torch.nn.Module):
    def forward(self, x):
        return x.clamp(0, 2)


def main():
    net, inputs = Net().eval(), (torch.arange(8, dtype=torch.int32),)
    program = traced_run_decompositions(torch.export.export(net, inputs))
    # PassManager repeats a pass until it reports no change. Ten rounds show the loop sooner than its 1000.
    modified = [CastClampMixedTypeArgs().call(program).modified for _ in range(10)]
    assert not all(modified), "The pass reports a change on every call."


if __name__ == "__main__":
    main()
