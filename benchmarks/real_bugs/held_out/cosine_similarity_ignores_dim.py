"""Arm's DecomposeCosineSimilarityPass always reduces dimension 1.

It looks for `dim` and `eps` among the keywords, and export passes them by position. Found by reading the pass's source.
"""

import torch
from executorch.backends.arm._passes.decompose_cosine_similarity_pass import DecomposeCosineSimilarityPass

PASS = DecomposeCosineSimilarityPass


class Net(torch.nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.dim = dim

    def forward(self, x, y):
        return torch.nn.functional.cosine_similarity(x, y, dim=self.dim)


def check(net, inputs):
    expected = net(*inputs)
    gm = PASS(tfa_pass=True)(torch.export.export(net, inputs).module(check_guards=False)).graph_module
    torch.testing.assert_close(gm(*inputs), expected)


def right():
    return Net(dim=1), (torch.randn(3, 3), torch.randn(3, 3))


def wrong():
    return Net(dim=0), (torch.randn(3, 3), torch.randn(3, 3))


if __name__ == "__main__":
    check(*right())
    check(*wrong())
