"""AOTAutograd drops a random operator whose result is unused, so with the same seed later draws differ from eager's."""

import torch


def program(x):
    torch.rand_like(x)
    return torch.rand_like(x)


def test_reproducer():
    x = torch.ones(8)
    torch.manual_seed(0)
    expected = program(x)
    torch.manual_seed(0)
    torch.testing.assert_close(torch.compile(program, backend="aot_eager")(x), expected)


if __name__ == "__main__":
    test_reproducer()
