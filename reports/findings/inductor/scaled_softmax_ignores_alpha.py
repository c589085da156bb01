"""The patterns for a scaled softmax ignore the `alpha` of the subtraction that they replace.

Pass: torch._inductor.fx_passes.joint_graph:mul_softmax_pattern
Effect: silently wrong
Whole pipeline: Not tried, the script calls `joint_graph_passes` alone.
Tracker: None found.

In torch 2.13.0, with `y = x * 2`, `torch.sub(y, y.amax(1, keepdim=True), alpha=0.5)` is rewritten as if `alpha` were 1.
`_partial_softmax_pattern` in joint_graph.py doesn't name `alpha`, and the matcher ignores keyword arguments that a
pattern doesn't name. The check of `mul_softmax_pattern` and `div_softmax_pattern` should refuse an `alpha` other
than 1.
"""

import torch
from torch._guards import detect_fake_mode
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.fx_passes.joint_graph import joint_graph_passes
from torch._inductor.virtualized import V
from torch.fx.experimental.proxy_tensor import make_fx


def net(x):
    scaled = x * 2
    return torch.sub(scaled, scaled.amax(1, keepdim=True), alpha=0.5)


def main():
    x = torch.arange(8.0).reshape(2, 4)
    module = make_fx(net, select_decomp_table(), tracing_mode="fake")(x)
    mode = detect_fake_mode([node.meta["val"] for node in module.graph.find_nodes(op="placeholder")])
    with V.set_fake_mode(mode):
        joint_graph_passes(module)
    torch.testing.assert_close(module(x), net(x))


if __name__ == "__main__":
    main()
