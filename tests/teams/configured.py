"""Passes that hold private settings. Each trial of a reproducer imports this, so it imports little."""

import torch


def scale_negation(gm, config):
    header = "Bearer " + config["token"]
    for node in gm.graph.find_nodes(op="call_function", target=torch.neg):
        node.target, node.args, node.meta["header"] = torch.mul, (node.args[0], config["factor"]), header


class Scaling:
    def __init__(self, config):
        self.config, self.calibration = config, [0.123 + index for index in range(50)]

    def __call__(self, gm):
        if self.calibration:
            scale_negation(gm, self.config)


def closing_over(config):
    return lambda gm: scale_negation(gm, config)
