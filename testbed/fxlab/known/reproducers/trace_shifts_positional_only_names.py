"""`torch.jit.trace` skips positional-only parameters when it names inputs, so each later name lands on the wrong
input.
"""

import torch
from torch.jit._trace import trace


def program(x, /, scale, shift=None):
    return x / scale


def test_reproducer():
    names = [argument.name for argument in trace(program, (torch.ones(1), torch.ones(1))).schema.arguments]
    assert names[1] == "scale", names


if __name__ == "__main__":
    test_reproducer()
