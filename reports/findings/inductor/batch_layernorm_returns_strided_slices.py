"""BatchLayernormFusion replaces contiguous results with strided slices of the batch, so a later `view` fails.

Pass: torch._inductor.fx_passes.group_batch_fusion:BatchLayernormFusion
Effect: raises
Whole pipeline: Only with `batch_layernorm` in `pre_grad_fusion_options`.
Tracker: None found. https://github.com/pytorch/pytorch/issues/193490 is similar, in `batch_linear_lhs`.

In torch 2.13.0, `F.layer_norm(x, (4,)).view(-1)` fails to compile with "Cannot view a tensor with shape" once the
`layer_norm` is batched with others. `BatchLayernormFusion.fuse` in group_batch_fusion.py stacks the inputs just before
the normalized dimensions and unbinds the result there, so the slices are not contiguous as eager's results are. It
should make each slice contiguous, or leave out a node whose users depend on its strides.
"""

import torch
import torch.nn.functional as F


def net(xs):
    return [F.layer_norm(x, (4,)).view(-1) for x in xs]


def main():
    torch.manual_seed(0)
    xs = [torch.randn(3, 4) for _ in range(5)]
    expected = net(xs)
    try:
        actual = torch.compile(net, options={"pre_grad_fusion_options": {"batch_layernorm": {}}})(xs)
    except Exception as error:
        raise AssertionError(f"torch.compile fails on a program that eager runs: {str(error)[:200]}") from error
    torch.testing.assert_close(actual, expected)


if __name__ == "__main__":
    main()
