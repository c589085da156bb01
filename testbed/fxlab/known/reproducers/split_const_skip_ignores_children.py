"""`split_const_subgraphs` doesn't show `skip_folding_node_fn` the nodes of a child graph, and folds them with the
child.
"""

import torch
from torch.fx import symbolic_trace
from torch.fx.experimental.const_fold import split_const_subgraphs


def test_reproducer():
    graph = torch.fx.Graph()
    inner = graph.call_module("inner", (graph.get_attr("table"),))
    graph.output(graph.call_function(torch.add, (graph.placeholder("x"), inner)))
    gm = torch.fx.GraphModule({"inner": symbolic_trace(lambda t: t.sin()), "table": torch.ones(3)}, graph)
    folded = split_const_subgraphs(gm, lambda node: node.target == "sin")
    assert folded.const_subgraph_module is None, "sin was folded"


if __name__ == "__main__":
    test_reproducer()
