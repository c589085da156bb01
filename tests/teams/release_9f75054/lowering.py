import torch


def lower_add(gm):
    for node in gm.graph.find_nodes(op="call_function", target=torch.add):
        node.kwargs = {}
