"""`constant_fold` evaluates a call outside the autocast region that it is in, so its result has another dtype."""

import torch
from torch import fx, nn
from torch._inductor.constant_folding import constant_fold
from torch.amp.autocast_mode import _enter_autocast, _exit_autocast


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(2, 2))


def program():
    """`weight @ weight` under autocast, in the nodes that dynamo records."""
    graph = fx.Graph()
    graph.placeholder("x")
    mode = graph.call_function(_enter_autocast, ("cpu", torch.bfloat16, True, None))
    product = graph.call_function(torch.mm, (graph.get_attr("weight"), graph.get_attr("weight")))
    graph.call_function(_exit_autocast, (mode,))
    graph.output(product)
    return fx.GraphModule(Net(), graph)


def test_reproducer():
    constant_fold(gm := program())
    assert gm(torch.ones(1)).dtype == torch.bfloat16


if __name__ == "__main__":
    test_reproducer()
