"""`split_module` orders its parts by data flow alone, so a write or a random draw can move past what it should
follow.
"""

import torch
from torch.fx import symbolic_trace
from torch.fx.passes.split_module import split_module


def program(x):
    y = x.neg()
    before = y.abs()
    y.mul_(3)
    return before


def test_reproducer():
    gm, parts = symbolic_trace(program), {"neg": 0, "abs_1": 1, "mul_": 2}
    result = split_module(gm, gm, lambda node: parts[node.name])(torch.ones(1))
    assert result.item() == 1, result


if __name__ == "__main__":
    test_reproducer()
