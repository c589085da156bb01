"""The function that a traced graph calls for a `torch.cond`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

from fxlab.tracing._tracer.guards import is_unknown, one_node


@one_node
def cond(predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], operands: Any) -> Any:
    """`torch.cond`, without its call to the compiler."""
    if not torch.compiler.is_compiling() and not is_unknown(predicate):
        return (if_true if predicate else if_false)(*operands)
    tensors = tuple(operand for operand in operands if isinstance(operand, torch.Tensor))
    branches = _on_tensors(if_true, operands), _on_tensors(if_false, operands)
    return (torch.cond if torch.compiler.is_compiling() else _cond_operator)(predicate, *branches, tensors)


def _on_tensors(branch: Callable[..., Any], operands: Any) -> Callable[..., Any]:
    """torch passes a branch only tensors, so it closes over sizes, numbers and inner branches."""
    others = {index: operand for index, operand in enumerate(operands) if not isinstance(operand, torch.Tensor)}

    def run(*tensors: torch.Tensor) -> Any:
        arguments: list[Any] = list(tensors)
        for index, operand in others.items():
            arguments.insert(index, operand)
        return branch(*arguments)

    return run


def _cond_operator(predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], tensors: Any) -> Any:
    """The operator behind `torch.cond`, whose branches return a flat tuple."""
    structures = []

    def run(branch: Callable[..., Any], *operands: torch.Tensor) -> tuple[Any, ...]:
        results, structure = pytree.tree_flatten(branch(*operands))
        structures.append(structure)
        return tuple(results)

    results = torch.ops.higher_order.cond(predicate, partial(run, if_true), partial(run, if_false), tensors)
    return pytree.tree_unflatten(results, structures[0])
