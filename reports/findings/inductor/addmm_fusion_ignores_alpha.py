"""The fusion of add and mm into addmm ignores the `alpha` of the add.

Pass: torch._inductor.fx_passes.post_grad:addmm
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In torch 2.13.0, `torch.add(x, a @ b, alpha=0.5)` compiles to `addmm(x, a, b)`, which computes `x + a @ b`. The two
patterns of `addmm` in post_grad.py don't name `alpha`, and the matcher ignores keyword arguments that a pattern
doesn't name. `is_valid_addmm_fusion` should refuse an `alpha` other than 1, or the replacement should pass it on as
`alpha` or `beta`, according to the order of the operands.
"""

import torch


def net(x, a, b):
    return torch.add(x, a @ b, alpha=0.5)


def main():
    torch.manual_seed(0)
    inputs = [torch.randn(4, 4) for _ in range(3)]
    torch.testing.assert_close(torch.compile(net)(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
