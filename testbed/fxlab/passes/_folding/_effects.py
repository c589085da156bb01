"""What one call may do besides computing its result."""

from enum import IntEnum
from typing import Any, NamedTuple

from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_arg


class Purity(IntEnum):
    """Whether a call may be evaluated ahead of time or dropped, in order of growing restriction."""

    PURE = 0  # either
    CHECK = 1  # may be evaluated, and goes only once it has passed
    UNVERIFIED = 2  # like a check: it claims to be pure, which evaluation has to confirm
    BARRIER = 3  # never evaluated, but dropped when dead
    EFFECT = 4  # neither


class CallEffects(NamedTuple):
    kind: Purity = Purity.PURE
    aliases: tuple[Node, ...] = ()  # inputs whose memory the result may share
    writes: tuple[Node, ...] = ()
    reads_state: tuple[Tensor, ...] = ()  # tensors that a module or subgraph holds itself
    writes_state: tuple[Tensor, ...] = ()
    is_sequence: bool = False  # the result is a list of views, so `+` concatenates it


NO_EFFECTS = CallEffects()


def unknown_effects(node: Node, state: tuple[Tensor, ...] = ()) -> CallEffects:
    """The worst case: the call writes and returns everything that it can reach."""
    inputs = tuple(node.all_input_nodes)
    return CallEffects(Purity.EFFECT, aliases=inputs, writes=inputs, writes_state=state)


def nodes_in(argument: Any) -> tuple[Node, ...]:
    if isinstance(argument, Node):
        return (argument,)
    found: list[Node] = []
    map_arg(argument, found.append)
    return tuple(found)
