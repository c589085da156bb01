"""What a pass was looking for, going by the comparisons that it made. These records cross between processes."""

from typing import Any, NamedTuple

Line = tuple[str, int]

# What a want is for.
OPERATOR, NODE_KIND, VALUE = "operator", "kind of node", "value"


class NodeView(NamedTuple):
    """A node of the graph that the pass was given."""

    kind: str  # its `op`
    operator: str
    shape: tuple[int, ...] | None
    dtype: str
    inputs: tuple[int, ...]  # the positions of the nodes that it reads


class Want(NamedTuple):
    """One comparison."""

    place: int  # the same for one comparison reached through the same calls
    subject: str  # OPERATOR, NODE_KIND or VALUE
    wanted: tuple[Any, ...]  # any of these would turn it
    found: Any
    held: bool
    node: int | None  # where it was made, as a position among the nodes
    trail: tuple[int, ...]  # the nodes whose operators had matched on the way there
    lines: tuple[Line, ...]  # its own, then those of the calls that led to it
    is_fixed: bool  # what is wanted is written there, and not handed in


def stem(operator: str) -> str:
    """`add` for "aten::add.Tensor", "aten.add.Tensor" or "torch.add"."""
    *owners, last = operator.replace("::", ".").strip(".").split(".")
    has_overload = len(owners) > 1 and ("::" in operator or "aten" in owners[-2])
    return owners[-1] if has_overload else last
