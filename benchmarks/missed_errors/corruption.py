"""Corrupting one node of a graph, and telling by a float64 run of its own whether that shows."""

import copy
import operator

import torch
from torch import fx
from torch.utils._pytree import tree_leaves, tree_map

aten = torch.ops.aten
_RELUS = (torch.relu, aten.relu.default)
# A difference is clear if it is over this many roundings of the program's coarsest dtype, and over this share.
_ROUNDINGS, _SHARE = 16, 0.002


def _followed_by(node, function, *more):
    with node.graph.inserting_after(node):
        new = node.graph.call_function(function, (node, *more))
    node.replace_all_uses_with(new, delete_user_cb=lambda user: user is not new)


def _swap(node):
    first, second = (position for position, argument in enumerate(node.args) if isinstance(argument, fx.Node))
    args = list(node.args)
    args[first], args[second] = args[second], args[first]
    node.args = tuple(args)


def _has_two_operands(node):
    return node.op != "call_module" and sum(isinstance(argument, fx.Node) for argument in node.args) == 2


# name: which nodes it can be done to, and how
CORRUPTIONS = {
    "negate": (lambda node: True, lambda node: _followed_by(node, operator.neg)),
    "scale by 1.01": (lambda node: True, lambda node: _followed_by(node, operator.mul, 1.01)),
    "swap operands": (_has_two_operands, _swap),
    "relu to abs": (lambda node: node.target in _RELUS, lambda node: setattr(node, "target", torch.abs)),
}


def _is_float(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _widened(value):
    return tree_map(lambda x: x.double() if _is_float(x) else x, value)


class Run(fx.Interpreter):
    """One run on copies. With `wide`, every float is made a float64 as soon as it appears."""

    def __init__(self, gm, inputs, wide):
        gm = copy.deepcopy(gm)
        super().__init__(gm.double() if wide else gm)
        self.wide, self.float_nodes, self.coarsest = wide, set(), 0.0
        inputs = [x.clone() for x in inputs]
        torch.manual_seed(1)
        with torch.no_grad():
            self.outputs = [torch.as_tensor(x) for x in tree_leaves(self.run(*inputs, enable_io_processing=False))]

    def run_node(self, node):
        value = super().run_node(node)
        if _is_float(value):
            self.float_nodes.add(node.name)
            self.coarsest = max(self.coarsest, torch.finfo(value.dtype).eps)
        return _widened(value) if self.wide and node.op != "output" else value


def live_nodes(gm):
    live = {gm.graph.output_node()}
    for node in reversed(gm.graph.nodes):
        live.update(node.all_input_nodes if node in live else ())
    return [node for node in gm.graph.nodes if node in live and node.op.startswith("call")]


def corrupted(gm, name, node_name):
    gm = copy.deepcopy(gm)
    CORRUPTIONS[name][1](next(node for node in gm.graph.nodes if node.name == node_name))
    gm.recompile()
    return gm


def _clearly_apart(real, right, wrong, coarsest):
    if not real.is_floating_point():
        return bool((right != wrong).any())
    # What the real dtype can't hold, no run in it can show.
    limits = torch.finfo(real.dtype)
    size = right.abs().nan_to_num(0, 0, 0).clamp_min(limits.tiny)
    threshold = (_SHARE * size).maximum(_ROUNDINGS * coarsest * size.max())
    apart = ((right - wrong).abs() > threshold) | (right.isnan() != wrong.isnan())
    return bool((apart & ~(right.abs() > limits.max)).any())


def shows_clearly(real, right, wrong):
    """Takes a real run of the right graph, and float64 runs of it and of the corrupted one."""
    triples = list(zip(real.outputs, right.outputs, wrong.outputs, strict=True))
    if any(not a.shape == b.shape == c.shape or b.dtype != c.dtype for a, b, c in triples):
        return False  # that is for the structure oracle
    return any(a.numel() and _clearly_apart(a, b, c, real.coarsest) for a, b, c in triples)
