"""merge_select_cat_aten takes every operand of a cat for a select, although its pattern asks for only one.

Pass: torch._inductor.fx_passes.split_cat:merge_select_cat_aten
Effect: raises
Whole pipeline: Only with `normalization_aten_pass` and `select_cat_aten_pass` in `post_grad_fusion_options`.
Tracker: None found.

In torch 2.13.0, compiling `torch.cat([x[:, 0], y], dim=1)` fails with "IndexError: tuple index out of range". The
pattern of `merge_select_cat_aten` in split_cat.py has `partial=True`, so it matches a cat with any select among its
operands, but the handler reads `args[2]` of them all. It should skip the cat unless every operand is a select of the
same tensor along the same dimension.
"""

import torch


def net(x, y):
    return torch.cat([x[:, 0], y], dim=1)


def main():
    x, y = torch.randn(2, 3, 4), torch.randn(2, 4)
    options = {"post_grad_fusion_options": {"normalization_aten_pass": {}, "select_cat_aten_pass": {}}}
    try:
        actual = torch.compile(net, options=options)(x, y)
    except Exception as error:
        raise AssertionError("torch.compile fails on a program that eager runs") from error
    torch.testing.assert_close(actual, net(x, y))


if __name__ == "__main__":
    main()
