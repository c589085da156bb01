"""`split_const_subgraphs` warns of a missing attribute when the constant is a plain tensor attribute."""

import warnings

import torch
from torch.fx.experimental.const_fold import split_const_subgraphs
from torch.fx.experimental.proxy_tensor import make_fx


def test_reproducer():
    offset = torch.zeros(3)
    gm = make_fx(lambda x: x + offset.cos())(torch.ones(3))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        split_const_subgraphs(gm)
    assert not [warning for warning in caught if "no underlying reference" in str(warning.message)], caught[0].message


if __name__ == "__main__":
    test_reproducer()
