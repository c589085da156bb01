"""`CSEPass` compares arguments with `==`, so it merges calls on `1`, `1.0` and `True`, whose results differ in
dtype.
"""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.dialect.common.cse_pass import CSEPass, get_CSE_banned_ops


def test_reproducer():
    x = torch.arange(3)
    gm = CSEPass(get_CSE_banned_ops())(make_fx(lambda t: (t + 1.0, t + 1))(x)).graph_module
    assert gm(x)[1].dtype == torch.int64, gm(x)


if __name__ == "__main__":
    test_reproducer()
