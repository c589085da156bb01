"""RemovePermutesAroundElementwiseOps rewrites the view after a permute without checking that view's other users.

Pass: executorch.backends.transforms.remove_permutes_around_elementwise_ops:RemovePermutesAroundElementwiseOps
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, take a permute, a view that drops a dimension of size 1, an elementwise operator and a permute
back. If the model also returns the view, that output loses its permutation: below, its shape is [1, 4, 8] instead of
[1, 8, 4]. Cadence's `apply_exir_ops_passes` gives the same wrong shape from `opt_level` 2. `call` in
remove_permutes_around_elementwise_ops.py adds the view to `subgraph.nodes` itself, so `visit` never checks its users.
It should give up unless every user of the view is in the subgraph.
"""

import torch
from executorch.backends.transforms.remove_permutes_around_elementwise_ops import RemovePermutesAroundElementwiseOps
from executorch.exir import to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        features = x.permute(0, 3, 1, 2).view(1, 8, 4)
        return torch.nn.functional.hardtanh(features).permute(0, 2, 1), features


def main():
    torch.manual_seed(0)
    net, x = Net(), torch.randn(1, 1, 4, 8)
    edge = to_edge(torch.export.export(net, (x,)))
    program = edge.transform([RemovePermutesAroundElementwiseOps()]).exported_program()
    torch.testing.assert_close(program.module()(x), net(x))


if __name__ == "__main__":
    main()
