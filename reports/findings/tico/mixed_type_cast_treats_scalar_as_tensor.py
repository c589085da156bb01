"""CastMixedTypeArgs promotes a Python scalar as if it were a tensor, so that a 0-d int32 operand is cast to int64.

Pass: tico.passes.cast_mixed_type_args:CastMixedTypeArgs
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `x + 7` on a 0-d int32 tensor should give int32, but the conversion raises "Type casting doesn't change
node's dtype." `call` wraps the scalar in `torch.tensor`, so `elementwise_dtypes` sees two 0-d tensors and picks int64.
It should give the Python scalar itself to `elementwise_dtypes`.
"""

import tico
import torch


class Net(torch.nn.Module):
    def forward(self, x):
        return x + 7


def main():
    try:
        tico.convert(Net().eval(), (torch.tensor(1, dtype=torch.int32),))
    except AssertionError as error:
        raise AssertionError("The pass casts the int32 operand to int64.") from error


if __name__ == "__main__":
    main()
