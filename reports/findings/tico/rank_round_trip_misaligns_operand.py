"""EliminateRankRoundTripRegion lifts a region to 4D but not its outside operands, so that they broadcast wrongly.

Pass: tico.passes.eliminate_rank_round_trip_region:EliminateRankRoundTripRegion
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `(x.squeeze(2) + y).reshape(1, -1, 2, 1)` with `x` of shape (1, 3, 1, 2) and `y` of shape (1, 3, 2)
should add the two element by element. The pass drops the squeeze and adds `y` to the 4D `x`, which gives 18 elements
in place of 6. `tico.convert` succeeds, and the graph then fails at the reshape. With a batch of 2 the pass itself
raises a broadcast error. `_map_arg` returns a placeholder unchanged. It should insert the singleton axis into that
operand too, or the region should be left alone.
"""

import torch
from tico.passes.convert_layout_op_to_reshape import ConvertLayoutOpToReshape
from tico.passes.eliminate_rank_round_trip_region import EliminateRankRoundTripRegion
from tico.passes.fill_meta_val import FillMetaVal
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def forward(self, x, y):
        return (x.squeeze(2) + y).reshape(1, -1, 2, 1)


def main():
    torch.manual_seed(0)
    net, inputs = Net().eval(), (torch.randn(1, 3, 1, 2), torch.randn(1, 3, 2))
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([FillMetaVal(), ConvertLayoutOpToReshape(), EliminateRankRoundTripRegion(enabled=True)]).run(program)
    try:
        result = program.module()(*inputs)
    except RuntimeError as error:
        raise AssertionError("The sum has the wrong number of elements.") from error
    torch.testing.assert_close(result, net(*inputs))


if __name__ == "__main__":
    main()
