"""The parts of a graph that run under its own settings, where evaluating a node alone gives another value."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from torch.fx import Node

from fxlab.passes._folding._effects import CallEffects, Purity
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


def _autocast_settings(node: Node, name: str) -> tuple[Any, ...]:
    """Torch's captures record `_enter_autocast(*settings)`, and fxlab's `enter_mode(modes, "autocast", *settings)`."""
    if name == "enter_mode" and node.args[1:2] == ("autocast",):
        return node.args[2:]
    return node.args if name == "_enter_autocast" else ()


def _turns_on_autocast(node: Node, name: str) -> bool:
    settings = _autocast_settings(node, name)
    return bool(settings) and settings[2:3] != (False,)  # device, dtype, enabled


def without_autocast(nodes: Iterable[Node], effects: Mapping[Node, CallEffects], device: str) -> set[Node]:
    """The nodes in regions that turn the caller's autocast off."""

    def turns_off(node: Node, name: str) -> bool | None:
        return not _turns_on_autocast(node, name) if _autocast_settings(node, name)[:1] == (device,) else None

    return _switched_off(nodes, effects, turns_off)


def without_gradients(nodes: Iterable[Node], effects: Mapping[Node, CallEffects]) -> set[Node]:
    """The nodes in regions that record no history."""

    def turns_off(node: Node, name: str) -> bool | None:
        mode, *on = node.args[1:] if name == "enter_mode" else (name, *node.args)
        if mode in ("set_grad_enabled", "_set_grad_enabled"):
            return on == [False]
        if mode in ("inference_mode", "_enter_inference_mode"):
            return on == [True]
        return mode == "no_grad" if mode in ("no_grad", "enable_grad") else None

    return _switched_off(nodes, effects, turns_off)


def _switched_off(
    nodes: Iterable[Node], effects: Mapping[Node, CallEffects], turns_off: Callable[[Node, str], bool | None]
) -> set[Node]:
    """`turns_off` says whether a call turns the setting off or on, and gives None if it does neither."""
    found: set[Node] = set()
    begun: dict[Node, bool] = {}
    for node in nodes:
        if node in effects and effects[node].kind is Purity.EFFECT:
            name = operator_name(node)
            if name in (*_EXITS, "_exit_inference_mode"):
                begun = {start: is_off for start, is_off in begun.items() if start not in node.all_input_nodes}
            elif (is_off := turns_off(node, name)) is not None:
                begun[node] = is_off
        elif begun and list(begun.values())[-1]:
            found.add(node)
    return found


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
