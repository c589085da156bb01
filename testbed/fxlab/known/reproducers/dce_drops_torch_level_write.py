"""`Node.is_impure` knows writes only by ATen schema, so dead-code elimination drops an in-place method or operator,
in the folders too.
"""

import torch
from torch.fx import symbolic_trace


def program(x):
    x.add_(1)
    return x


def test_reproducer():
    gm = symbolic_trace(program)
    gm.graph.eliminate_dead_code()
    gm.recompile()
    assert gm(torch.zeros(1)).item() == 1, gm.code


if __name__ == "__main__":
    test_reproducer()
