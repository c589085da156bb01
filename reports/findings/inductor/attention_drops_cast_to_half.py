"""The attention patterns that cast to float16 are replaced by a call in the query's dtype, with no cast after it.

Pass: torch._inductor.fx_passes.fuse_attention:_sfdp_replacement_9
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In torch 2.13.0, attention on float32 inputs that casts its weights and values to float16 returns float16 in eager and
float32 under `torch.compile`. `_sfdp_pattern_9` and `_sfdp_pattern_10` in fuse_attention.py include these casts, but
their replacements return the result of `scaled_dot_product_attention` as it is. They should cast it to the dtype of
the matched output, or not match when that differs from the query's.
"""

import torch


def net(query, key, value):
    query, key, value = (x.permute(0, 2, 1, 3) for x in (query, key, value))
    weights = torch.softmax((query / 4.0) @ key.transpose(-2, -1), dim=-1)
    return weights.half() @ value.half()


def main():
    torch.manual_seed(0)
    inputs = [torch.randn(2, 4, 8, 16) for _ in range(3)]
    torch.testing.assert_close(torch.compile(net)(*inputs), net(*inputs), rtol=1e-2, atol=1e-2)


if __name__ == "__main__":
    main()
