"""Dead-code elimination means to keep unused random operators, but misses dropout and methods, so later draws
change.
"""

import torch
import torch.nn.functional as F
from torch.fx import symbolic_trace


def program(x):
    F.dropout(x, 0.5, training=True)
    return torch.rand_like(x)


def test_reproducer():
    gm, x = symbolic_trace(program), torch.ones(8)
    gm.graph.eliminate_dead_code()
    gm.recompile()
    torch.manual_seed(0)
    expected = program(x)
    torch.manual_seed(0)
    torch.testing.assert_close(gm(x), expected)


if __name__ == "__main__":
    test_reproducer()
