"""The patterns for a scaled softmax move a cast ahead of the scaling even when it is a cast to an integer dtype.

Pass: torch._inductor.fx_passes.joint_graph:div_softmax_pattern
Effect: silently wrong
Whole pipeline: Not tried, the script calls `joint_graph_passes` alone.
Tracker: None found.

In torch 2.13.0, with `y = (x / 2).long()`, `y - y.amax(1, keepdim=True)` is int64 in eager. After the joint passes it
is float32 and has fractions. `div_softmax_pattern` and `mul_softmax_pattern` in joint_graph.py match a cast to any
dtype, apply it to the unscaled input and scale last, which is not the same when the cast truncates. Their check should
require a floating-point `dtype`.
"""

import torch
from torch._guards import detect_fake_mode
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.fx_passes.joint_graph import joint_graph_passes
from torch._inductor.virtualized import V
from torch.fx.experimental.proxy_tensor import make_fx


def net(x):
    bins = (x / 2).long()
    return bins - bins.amax(1, keepdim=True)


def main():
    x = torch.arange(8.0).reshape(2, 4)
    module = make_fx(net, select_decomp_table(), tracing_mode="fake")(x)
    mode = detect_fake_mode([node.meta["val"] for node in module.graph.find_nodes(op="placeholder")])
    with V.set_fake_mode(mode):
        joint_graph_passes(module)
    torch.testing.assert_close(module(x), net(x))


if __name__ == "__main__":
    main()
