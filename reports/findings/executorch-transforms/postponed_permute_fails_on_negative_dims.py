"""PostponePermuteOpBelowSqueezeOrUnsqueezeLikeView shifts a permute's dimensions without normalising negative ones.

Pass: executorch.backends.transforms.postpone_permute_below_squeeze_view
Effect: raises
Whole pipeline: Not tried, no pipeline in the package lists this pass.
Tracker: None found.

In executorch 1.4.1, `x.permute(-2, -3, -1).view(4, 3, 5, 1)` on a [3, 4, 5] tensor makes the pass raise "Received an
invalid permutation". A view that removes a dimension can give an IndexError. `maybe_remove_or_replace` in
postpone_permute_below_squeeze_view.py compares the entries of `permute_dims` with a position, which works only if none
is negative. It should first take each modulo the rank.
"""

import torch
from executorch.backends.transforms.postpone_permute_below_squeeze_view import (
    PostponePermuteOpBelowSqueezeOrUnsqueezeLikeView,
)
from executorch.exir import to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        return x.permute(-2, -3, -1).view(4, 3, 5, 1)


def main():
    torch.manual_seed(0)
    net, x = Net(), torch.randn(3, 4, 5)
    edge = to_edge(torch.export.export(net, (x,)))
    try:
        program = edge.transform([PostponePermuteOpBelowSqueezeOrUnsqueezeLikeView()]).exported_program()
    except Exception as error:
        raise AssertionError(f"The pass raises: {error.__cause__ or error}") from error
    torch.testing.assert_close(program.module()(x), net(x))


if __name__ == "__main__":
    main()
