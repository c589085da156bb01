"""`split_module` wants partitions in the graph's order once it has autocast, which `split_const_subgraphs` breaks."""

import torch
from torch import fx, nn
from torch.amp.autocast_mode import _enter_autocast, _exit_autocast
from torch.fx.experimental.const_fold import split_const_subgraphs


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
    # The defect is itself an AssertionError: "... require monotonically increasing partitions".
    split_const_subgraphs(program())


if __name__ == "__main__":
    test_reproducer()
