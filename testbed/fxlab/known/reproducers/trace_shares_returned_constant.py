"""A trace folds what depends only on constants and returns the stored result itself, where eager makes a fresh
tensor.
"""

import torch
from torch.jit._trace import trace


def test_reproducer():
    traced = trace(lambda x: (-x, torch.ones(3)), (torch.ones(2),), check_trace=False)
    results = [traced(torch.ones(2))[1] for _ in range(4)]
    assert len({result.data_ptr() for result in results}) == 4, "calls share one tensor"


if __name__ == "__main__":
    test_reproducer()
