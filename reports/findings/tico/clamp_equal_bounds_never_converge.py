"""CastClampMixedTypeArgs finds a bound's position by its value, so that the second of two equal bounds is never cast.

Pass: tico.passes.cast_clamp_mixed_type_args:CastClampMixedTypeArgs
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `x.clamp(1, 1)` on a float32 tensor fails to convert with "Loop iterated for 1000 times", while
`x.clamp(0, 1)` converts. `_convert_arg` uses `node.args.index(arg)`, which finds `min` when it looks for an equal
`max`, since `1.0 == 1`. `max` stays an int, and the pass reports a change on every call. It should use the fixed
positions 1 and 2.
"""

import torch
from tico.passes.cast_clamp_mixed_type_args import CastClampMixedTypeArgs
from tico.utils.convert import traced_run_decompositions


class Net(torch.nn.Module):
    def forward(self, x):
        return x.clamp(1, 1)


def main():
    program = traced_run_decompositions(torch.export.export(Net().eval(), (torch.randn(3),)))
    # PassManager repeats a pass until it reports no change. Ten rounds show the loop sooner than its 1000.
    modified = [CastClampMixedTypeArgs().call(program).modified for _ in range(10)]
    assert not all(modified), "The pass reports a change on every call."


if __name__ == "__main__":
    main()
