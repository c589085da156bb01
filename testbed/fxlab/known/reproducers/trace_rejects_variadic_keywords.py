"""`torch.jit.trace` refuses keyword examples for a `forward` that takes `**kwargs`."""

import torch
from torch import nn
from torch.jit._trace import trace


class Net(nn.Module):
    def forward(self, **batch):
        return batch["image"].sin()


def test_reproducer():
    try:
        trace(Net(), example_kwarg_inputs={"image": torch.ones(3)})
    except NameError as error:
        assert "is not in forward()" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
