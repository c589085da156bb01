"""The parts of a graph that run under its own settings, where evaluating a node alone gives another value."""

from collections.abc import Collection, Iterable

from torch.fx import Node

from fxlab.passes._folding._operators import operator_name

# These last until the graph ends, as far as the folder knows.
_SETTERS = (
    "set_autocast",
    "set_default_",
    "set_float32_matmul_precision",
    "set_flush_denormal",
    "_push_on_torch_function",
)
# A region ends at the call that is given the node which began it.
_EXITS = ("_exit_autocast", "exit_mode")
SWITCHES = (*_SETTERS, *_EXITS, "_enter_autocast", "enter_mode")


def _turns_on_autocast(node: Node, name: str) -> bool:
    """Torch's captures record `_enter_autocast(*settings)`, and fxlab's `enter_mode(modes, "autocast", *settings)`."""
    if name == "enter_mode" and node.args[1:2] == ("autocast",):
        settings = node.args[2:]
    elif name == "_enter_autocast":
        settings = node.args
    else:
        return False
    return settings[2:3] != (False,)  # device, dtype, enabled


def under_other_settings(nodes: Iterable[Node], switches: Collection[Node]) -> tuple[list[Node], bool]:
    """The calls in such parts, and whether the graph ends in one. A switch that isn't a region's end never ends."""
    found: list[Node] = []
    begun: set[Node] = set()
    for node in nodes:
        if node not in switches:
            if begun and node.op.startswith("call_"):
                found.append(node)
        elif (name := operator_name(node)) in _EXITS:
            begun.difference_update(node.all_input_nodes)
        elif name not in ("_enter_autocast", "enter_mode") or _turns_on_autocast(node, name):
            begun.add(node)
    return found, bool(begun)
