"""CastATenWhereArgType ranks dtypes without regard to dimensions, so that a 0-d operand widens the result.

Pass: tico.passes.cast_aten_where_arg_type:CastATenWhereArgType
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `torch.where` over an int32 buffer with dimensions and a 0-d int64 buffer should give int32, but the
conversion raises "Type casting doesn't change node's dtype." `sort_by_dtype` always casts int32 to int64, while in
PyTorch a 0-d tensor does not widen a tensor of the same category. The pass should cast to the dtype of the `where`
node.
"""

import tico
import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("values", torch.arange(3, dtype=torch.int32))
        self.register_buffer("fill", torch.tensor(-1))

    def forward(self, mask):
        return torch.where(mask, self.values, self.fill)


def main():
    try:
        tico.convert(Net().eval(), (torch.tensor([True, False, True]),))
    except AssertionError as error:
        raise AssertionError("The pass casts the wrong operand.") from error


if __name__ == "__main__":
    main()
