"""A case as a graph, at each level that the passes take."""

import copy

import torch
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx

from fxlab.tracing import trace


def _one_call(case):
    """The function or module as a single node, which is how `symbolic_trace` and dynamo would record it."""
    graph, root, callee = fx.Graph(), nn.Module(), case.module.callee
    args, kwargs = case.module.arguments([graph.placeholder(f"x{index}") for index in range(len(case.tensors))])
    if isinstance(callee, nn.Module):
        root.callee = copy.deepcopy(callee)
        graph.output(graph.call_module("callee", args, kwargs))
    else:
        graph.output(graph.create_node("call_function", callee, args, kwargs, name="result"))
    return fx.GraphModule(root, graph)


def _operators(case, pre_dispatch):
    module = copy.deepcopy(case.module)
    return make_fx(lambda *tensors: module(*tensors), pre_dispatch=pre_dispatch)(*case.inputs())


def _torch_calls(case):
    """The functions that a module calls, or that OpInfo wraps in one of its own, which generated code can't name."""
    callee = case.module.callee
    if isinstance(callee, nn.Module) or getattr(callee, "__module__", None) is None or "testing" in callee.__module__:
        return trace(copy.deepcopy(case.module), case.inputs())
    return _one_call(case)


CAPTURES = {
    "call": _one_call,
    "torch": _torch_calls,
    "composite": lambda case: _operators(case, pre_dispatch=True),  # the level of torch.export
    "aten": lambda case: _operators(case, pre_dispatch=False),
}


def graphs(case):
    """The level and graph of each capture that PyTorch can make and run, leaving out one that repeats another."""
    seen = set()
    for level, capture in CAPTURES.items():
        try:
            gm = capture(case)
            gm.forward(*case.inputs())
        except Exception:
            continue
        if gm.code not in seen:
            seen.add(gm.code)
            yield level, gm


def seeded(function, *args):
    torch.manual_seed(0)
    return function(*args)
