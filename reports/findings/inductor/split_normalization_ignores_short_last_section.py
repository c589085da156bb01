"""normalize_split_default_aten gives every section of a split the full size, although the last may be shorter.

Pass: torch._inductor.fx_passes.split_cat:normalize_split_default_aten
Effect: raises
Whole pipeline: Only with `normalization_aten_pass` in `post_grad_fusion_options`.
Tracker: https://github.com/pytorch/pytorch/issues/197080

In torch 2.13.0, splitting five rows by 3 becomes `split_with_sizes(x, [3, 3])`, and compilation fails with "Split
sizes add up to 6 but got the tensor's size of 5". `normalize_split_default_aten` in split_cat.py repeats `split_size`
once for each output. It should use `split_sections`, which it has already read from the outputs' shapes.
"""

import torch


def net(x):
    return torch.split(x, 3)[0]


def main():
    x = torch.randn(5, 4)
    options = {"post_grad_fusion_options": {"normalization_aten_pass": {}}}
    try:
        actual = torch.compile(net, options=options)(x)
    except Exception as error:
        raise AssertionError("torch.compile fails on a program that eager runs") from error
    torch.testing.assert_close(actual, net(x))


if __name__ == "__main__":
    main()
