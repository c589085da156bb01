"""`split_const_subgraphs` stores every folded value as a parameter, so a dtype, a float or a list makes the first
call raise.
"""

import torch
from torch import nn
from torch.fx.experimental.const_fold import split_const_subgraphs


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(3))

    def forward(self, x):
        return x.sum(dtype=self.scale.dtype)


def test_reproducer():
    folded = split_const_subgraphs(Net())
    try:
        folded(torch.ones(6))
    except AttributeError as error:
        assert "has no attribute 'detach'" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
