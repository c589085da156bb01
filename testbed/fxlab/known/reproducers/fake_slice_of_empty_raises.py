"""The fake kernel of `slice`, given an empty tensor and a start that depends on data, makes a symbol for the storage
offset that it then can't find in its result, and raises.
"""

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import PendingUnbackedSymbolNotFound, ShapeEnv
from torch.fx.passes.shape_prop import ShapeProp


def test_reproducer():
    gm = torch.fx.symbolic_trace(lambda x, start: x[start[0].item() :])
    mode = FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True)
    try:
        ShapeProp(gm, mode).propagate(torch.ones(0, 4), torch.tensor([2]))
    except PendingUnbackedSymbolNotFound as error:
        raise AssertionError("propagation raises") from error


if __name__ == "__main__":
    test_reproducer()
