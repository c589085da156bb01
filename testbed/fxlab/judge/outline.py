"""A graph as plain data, from which a page can draw it. Importing this costs no torch."""

from dataclasses import dataclass, field


@dataclass
class OutlinedNode:
    name: str
    op: str  # FX's: "placeholder", "call_function" and so on
    target: str
    arguments: str
    type: str  # of its result, if the graph records that
    inputs: list[str]  # the names of the nodes that it reads
    changed: bool = False  # the pass removed, added, edited or moved it
    diverges: bool = False  # it is the first whose result differs from the untouched graph's


@dataclass
class GraphOutline:
    nodes: list[OutlinedNode] = field(default_factory=list)
    omitted: int = 0  # nodes of a large graph that are far from any change
