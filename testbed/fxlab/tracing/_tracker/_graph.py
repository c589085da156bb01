"""Walks over autograd graphs."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor
from torch.autograd.graph import GradientEdge
from torch.utils._pytree import tree_leaves


def producers(values: Any) -> list[Any]:
    """The autograd nodes behind the tensors and gradient edges in a nested structure."""
    leaves = tree_leaves(values, is_leaf=lambda value: isinstance(value, GradientEdge))
    edges = [leaf.node for leaf in leaves if isinstance(leaf, GradientEdge)]
    return edges + [leaf.grad_fn for leaf in leaves if isinstance(leaf, Tensor) and leaf.requires_grad]


def history(values: Any, within: Callable[[Any], bool]) -> Iterator[Any]:
    """Each node that `values` came from, once, going no further back than `within` allows."""
    pending, seen = producers(values), set()
    while pending:
        node = pending.pop()
        if node is not None and node not in seen and within(node):
            seen.add(node)
            yield node
            pending += [earlier for earlier, _ in node.next_functions]


def is_accumulator(node: Any) -> bool:
    """Whether the node adds to a leaf's `.grad`. These have no place in the numbering."""
    return node._sequence_nr() == 2**64 - 1
