"""`get_CSE_banned_ops` leaves out some random operators, such as `randn_like`, so `CSEPass` merges two draws."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.dialect.common.cse_pass import CSEPass, get_CSE_banned_ops


def test_reproducer():
    x = torch.ones(16)
    gm = make_fx(lambda t: torch.randn_like(t) - torch.randn_like(t))(x)
    assert CSEPass(get_CSE_banned_ops())(gm).graph_module(x).any(), "both draws are one"


if __name__ == "__main__":
    test_reproducer()
