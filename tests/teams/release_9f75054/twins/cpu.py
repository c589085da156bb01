import torch


def fuse(gm):
    for node in gm.graph.find_nodes(op="call_function", target=torch.neg):
        node.target = torch.abs
