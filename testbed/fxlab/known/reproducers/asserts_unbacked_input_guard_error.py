"""When a check on an input size marked unbacked fails, dynamo reports an internal guard fault and not the check."""

import torch


def program(a, b):
    torch._check(a.shape[0] == b.shape[0])
    return a.sin()


def unbacked(size):
    x = torch.ones(size)
    torch._dynamo.decorators.mark_unbacked(x, 0)
    return x


def test_reproducer():
    compiled = torch.compile(program, backend="eager", fullgraph=True, dynamic=True)
    compiled(unbacked(4), torch.ones(4))
    try:
        compiled(unbacked(6), torch.ones(4))
    except (AssertionError, RuntimeError) as error:
        assert "Guard failed on the same frame" not in str(error), error


if __name__ == "__main__":
    test_reproducer()
