"""pointless_cumsum_replacement takes its dtype from the `full`, and ignores the `dtype` of the cumsum.

Pass: torch._inductor.fx_passes.post_grad:pointless_cumsum_replacement
Effect: silently wrong
Whole pipeline: Yes.
Tracker: https://github.com/pytorch/pytorch/pull/190328

In torch 2.13.0, `torch.full((4, 4), 2).cumsum(1, dtype=torch.float32)` is float32 in eager and int64 under
`torch.compile`. The pattern of `pointless_cumsum_replacement` in post_grad.py doesn't capture the cumsum's `dtype`.
The replacement should read it from the matched node and give its result that dtype.
"""

import torch


def net():
    return torch.full((4, 4), 2).cumsum(1, dtype=torch.float32)


def main():
    torch.testing.assert_close(torch.compile(net)(), net())


if __name__ == "__main__":
    main()
