"""When item assignment broadcasts its source, `torch.jit.trace` freezes the source's shape with no warning."""

import torch
from torch.jit._trace import trace


def program(table, column):
    table[:, 0] = column
    return table


def test_reproducer():
    traced = trace(program, (torch.zeros(2, 2, 3), torch.ones(2, 1)), check_trace=False)
    try:
        traced(torch.zeros(4, 2, 3), torch.ones(4, 1))
    except RuntimeError as error:
        assert "is invalid for input of size" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
