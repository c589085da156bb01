"""Reading, naming, sharing and removing a module's attributes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any

from torch import nn
from torch.fx import Node

from fxlab.passes._folding._memory import Storages
from fxlab.passes._folding._modules import tensors_of

# Dotted paths as nested dicts. None stands for an attribute that is needed whole.
_Tree = dict[str, "_Tree | None"]


def _registries(module: nn.Module) -> tuple[dict[str, Any], ...]:
    return module._parameters, module._buffers, module._modules


def fetch(root: nn.Module, node: Node) -> Any:
    """The attribute that a `get_attr` or `call_module` node names."""
    value: Any = root
    for name in str(node.target).split("."):
        # Looking in the registries first is several times quicker than failing over to Module.__getattr__.
        own = getattr(value, "__dict__", {})
        for registry in ("_modules", "_parameters", "_buffers"):
            if name in own.get(registry, ()):
                value = own[registry][name]
                break
        else:
            try:
                value = getattr(value, name)
            except AttributeError as error:
                raise AttributeError(f"node {node.name!r} refers to {node.target!r}, which the module lacks") from error
    return value


def attribute_targets(nodes: Iterable[Node]) -> list[str]:
    return [str(node.target) for node in nodes if node.op in ("get_attr", "call_module")]


def fresh_names(is_taken: Callable[[str], bool]) -> Iterator[str]:
    return (name for i in count() if not is_taken(name := f"_folded{i}"))


def fresh_attribute_names(module: nn.Module) -> Iterator[str]:
    return fresh_names(set(dir(type(module))).union(vars(module), *_registries(module)).__contains__)


def shallow_state(module: nn.Module) -> dict[str, Any]:
    """A `__dict__` for a module that shares this one's tensors and children, but can gain and lose them alone."""
    return {name: v.copy() if isinstance(v, (dict, set, list)) else v for name, v in vars(module).items()}


def remove(module: nn.Module, name: str) -> None:
    for registry in (*_registries(module), vars(module)):
        registry.pop(name, None)
    module._non_persistent_buffers_set.discard(name)


def _tree(paths: Iterable[str]) -> _Tree:
    root: _Tree = {}
    for path in paths:
        *parents, leaf = path.split(".")
        level: _Tree | None = root
        for name in parents:
            level = None if level is None else level.setdefault(name, {})
        if level is not None:
            level[leaf] = None
    return root


def remove_unread(root: nn.Module, read: Iterable[str], once_read: Iterable[str], written: Storages) -> list[str]:
    """Removes what is not in `read`, unless it holds written state, and returns the paths removed.

    Parameters, buffers and submodules go whether or not the graph ever read them; other attributes only if it did.
    """
    removed: list[str] = []
    _prune(root, _tree(read), _tree(once_read), written, "", removed)
    return removed


def _prune(
    module: nn.Module, read: _Tree, once_read: _Tree, written: Storages, prefix: str, removed: list[str]
) -> nn.Module:
    """Returns the pruned module: a copy if it is a submodule, which the captured model may share."""
    own = vars(module)
    entries = {**own["_parameters"], **own["_buffers"], **own["_modules"]}
    entries.update({name: own[name] for name in once_read if name in own})
    if any(name not in entries and name not in own for name in read):
        return module  # the graph reads a property, which may depend on anything here
    unread: list[str] = []
    children: dict[str, nn.Module] = {}
    for name, value in entries.items():
        if name not in read:
            if value is not None and not (written and any(tensor in written for tensor in tensors_of(value))):
                unread.append(name)
        elif (inside := read[name]) is not None and name in own["_modules"]:
            child = _prune(value, inside, once_read.get(name) or {}, written, f"{prefix}{name}.", removed)
            if child is not value:
                children[name] = child
    if prefix and (unread or children):
        original, module = module, object.__new__(type(module))
        vars(module).update(shallow_state(original))
    module._modules.update(children)
    for name in unread:
        remove(module, name)
        removed.append(prefix + name)
    return module
