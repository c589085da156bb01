"""BatchMathOpsPreGradFusion keeps only keyword arguments, so a clamp loses bounds that are given by position.

Pass: torch._inductor.fx_passes.group_batch_fusion:BatchMathOpsPreGradFusion
Effect: raises
Whole pipeline: Only with `batch_clamp` in `pre_grad_fusion_options`, unless `normalization_pass` is there too.
Tracker: None found.

In torch 2.13.0, compiling five calls of `torch.clamp(x, 0, 1)` fails with "clamp called but both min and max are
none!". `BatchMathOpsPreGradFusion` in group_batch_fusion.py builds both its group key and the fused call from
`node.kwargs` alone. It should normalise the arguments itself, or skip a node that has more than one positional
argument.
"""

import torch


def net(xs):
    return [torch.clamp(x, 0, 1).sqrt() for x in xs]


def main():
    xs = [torch.randn(3, 4) for _ in range(5)]
    options = {"pre_grad_fusion_options": {"batch_clamp": {}}}
    try:
        actual = torch.compile(net, options=options)(xs)
    except Exception as error:
        raise AssertionError("torch.compile fails on a program that eager runs") from error
    torch.testing.assert_close(actual, net(xs))


if __name__ == "__main__":
    main()
