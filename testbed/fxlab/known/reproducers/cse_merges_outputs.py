"""`CSEPass` merges two results that the graph returns, so a caller's write to one shows in the other."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.dialect.common.cse_pass import CSEPass, get_CSE_banned_ops


def test_reproducer():
    x = torch.ones(3)
    gm = CSEPass(get_CSE_banned_ops())(make_fx(lambda t: (t.clone(), t.clone()))(x)).graph_module
    first, second = gm(x)
    assert first is not second, "two clones are one tensor"


if __name__ == "__main__":
    test_reproducer()
