"""`fuse` multiplies by the missing weight of a `BatchNorm1d(affine=False)` that follows a `Linear`."""

from torch import nn
from torch.fx.experimental.optimization import fuse


def test_reproducer():
    try:
        fuse(nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4, affine=False)).eval())
    except TypeError as error:
        assert "NoneType" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
