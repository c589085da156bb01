"""`torch.jit.trace` drops a keyword-only parameter from the signature and freezes its example value."""

import torch
from torch.jit._trace import trace


def program(x, *, scale):
    return x * scale


def test_reproducer():
    traced = trace(program, example_kwarg_inputs={"x": torch.ones(1), "scale": torch.ones(1)}, check_trace=False)
    names = [argument.name for argument in traced.schema.arguments]
    assert names == ["x", "scale"], names


if __name__ == "__main__":
    test_reproducer()
