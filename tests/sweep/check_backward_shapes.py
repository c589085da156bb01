"""The propagator's check on the operators that compute a call's gradients."""

import copy

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from tests.sweep.cases import case_of
from tests.sweep.check_shapes import graph_faults


def _tracked(tensors):
    return [each.detach().requires_grad_(each.is_floating_point() or each.is_complex()) for each in tensors]


def _differentiable(results):
    return [each for each in pytree.tree_leaves(results) if isinstance(each, torch.Tensor) and each.requires_grad]


def backward_of(case):
    """A case that takes the call's tensors and a gradient for each result. None if eager can't differentiate it."""
    module = copy.deepcopy(case.module)

    def gradients(tensors, upstream, is_frozen):
        tensors = [each.detach() if frozen else each for each, frozen in zip(_tracked(tensors), is_frozen)]
        sources = _differentiable([tensors, list(module.parameters())])
        results = _differentiable(module(*tensors))
        return results if upstream is None else torch.autograd.grad(results, sources, upstream, allow_unused=True)

    # Some operands, such as running statistics and a loss's weights, refuse to be differentiated.
    for count in range(len(case.tensors), 0, -1):
        is_frozen = [position >= count for position in range(len(case.tensors))]
        try:
            upstream = [torch.ones(x.shape, dtype=x.dtype) for x in gradients(case.inputs(), None, is_frozen)]
        except Exception:
            continue
        backward = case_of(case.name, gradients, (case.inputs(), upstream, is_frozen), {})
        if upstream and backward.runs():
            return backward
    return None


def check(case):
    if (backward := backward_of(case)) is None:
        return
    for variant in (backward, backward.relaid()):
        try:
            gm = make_fx(lambda *tensors: backward.module(*tensors))(*variant.inputs())
            gm.forward(*variant.inputs())
        except Exception:
            continue
        yield from (f"{'' if variant is backward else 'relaid, '}{fault}" for fault in graph_faults(gm, variant))
