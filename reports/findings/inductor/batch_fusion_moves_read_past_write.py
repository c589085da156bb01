"""The batch fusions before autograd follow only data edges, so they move a read past an in-place write.

Pass: torch._inductor.fx_passes.group_batch_fusion:BatchLayernormFusion
Effect: silently wrong
Whole pipeline: Only with `batch_layernorm` in `pre_grad_fusion_options`.
Tracker: None found.

In torch 2.13.0, when an operand of a `layer_norm` is updated in place before the next `layer_norm` of its batch, the
fused call reads the updated value. The pre-grad graph is not functional, but `find_independent_subset_greedy` in
group_batch_fusion.py takes nodes for independent whenever no data edge joins them, and the batch is computed at the
place of its last member. Nodes that have a write between them should not be batched.
"""

import torch
import torch.nn.functional as F


def net(xs, step):
    hidden = xs[0] * 2
    first = F.layer_norm(hidden, (4,))
    hidden.add_(step)
    return [first, *(F.layer_norm(x, (4,)) for x in xs[1:])][::-1]


def main():
    torch.manual_seed(0)
    xs, step = [torch.randn(3, 4) for _ in range(5)], torch.randn(3, 4)
    options = {"pre_grad_fusion_options": {"batch_layernorm": {}}}
    torch.testing.assert_close(torch.compile(net, options=options)(xs, step), net(xs, step))


if __name__ == "__main__":
    main()
