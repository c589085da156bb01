"""Functionalization undoes a write through `expand` by adding the difference to the base, so infinity becomes NaN
and a small new value is lost.
"""

import torch


def program(x):
    y = x.clone()
    y.expand(2).fill_(1)
    return y


def test_reproducer():
    result = torch.compile(program, backend="aot_eager")(torch.tensor([torch.inf, 1e9]))
    assert result.tolist() == [1, 1], result


if __name__ == "__main__":
    test_reproducer()
