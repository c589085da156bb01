"""DecomposeGroupedConv2d takes stride and dilation for pairs, so that a one-element tuple stops the conversion.

Pass: tico.passes.decompose_grouped_conv2d:DecomposeGroupedConv2d
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `Conv2d(4, 4, 1, stride=(1,))` should convert like `stride=1`, but the pass raises "AssertionError: 1",
even when `groups` is 1. `dilation=(2,)` fails in the same way. PyTorch applies a single element to both dimensions,
and export keeps the list as it is. `Conv2DArgs.__post_init__` should repeat the element before it checks the length.
"""

import tico
import torch


def main():
    try:
        tico.convert(torch.nn.Conv2d(4, 4, 1, stride=(1,)).eval(), (torch.randn(1, 4, 3, 4),))
    except AssertionError as error:
        raise AssertionError("The pass fails on a one-element stride.") from error


if __name__ == "__main__":
    main()
