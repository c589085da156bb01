"""The modules, tensors and other objects that a graph refers to by name."""

import keyword
import sys
from collections import deque
from typing import Any

import torch
from torch import fx, nn

from fxlab._checked import CallCheck
from fxlab.tracing._tracer import saving

_MODULE_NAMES = frozenset(dir(nn.Module()))
_PLAIN = frozenset({int, float, bool, str, tuple, type(None)})  # asking `isinstance` about a Tensor is slow
_ROOT_NAMES = _MODULE_NAMES | {
    *dir(saving.TracedModule),
    *vars(saving.blank_module()),
    *saving.NOT_SAVED,
    "_wrapped_call",
}


def join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _own_tensors(module: nn.Module) -> dict[str, torch.Tensor]:
    fields = vars(module)
    found = {name: value for table in (module._parameters, module._buffers) for name, value in table.items()}
    found.update({name: fields[name] for name in sorted(fields.keys() - _MODULE_NAMES)})
    return {name: value for name, value in found.items() if type(value) not in _PLAIN and torch.is_tensor(value)}


class Attributes:
    """Gives each a path in the traced module: its own where it has one that FX can print, or else a new one."""

    def __init__(self, root: nn.Module | None) -> None:
        self.root = nn.Module() if root is None else root
        self._paths: dict[int, str] = {}
        self._modules: list[nn.Module] = []
        self._parents: dict[int, dict[int, str]] = {}
        self._owners: dict[int, list[tuple[nn.Module, str, torch.Tensor]]] = {}
        self._extras: dict[str, Any] = {}
        self._extra_names: dict[int, str] = {}
        self._plain_tensors: set[tuple[int, str]] = set()
        self._whole: set[int] = set()
        self._index(self.root, "")

    def _index(self, module: nn.Module, path: str) -> None:
        self._paths[id(module)] = path
        self._modules.append(module)  # ids stay unique while it lives
        for name, tensor in _own_tensors(module).items():
            self._owners.setdefault(id(tensor), []).append((module, name, tensor))
        for name, child in module._modules.items():
            if child is not None:
                self._parents.setdefault(id(child), {}).setdefault(id(module), name)
                if id(child) not in self._paths:
                    self._index(child, join(path, self.printable(module, name)))

    def printable(self, module: nn.Module, name: str) -> str:
        """`name`, unless FX would write broken code for it or a GraphModule has a use of its own for it."""
        reserved = _ROOT_NAMES if module is self.root else _MODULE_NAMES
        if name.isascii() and name.isidentifier():
            if name not in reserved and not keyword.iskeyword(name):
                return name
        elif name.isascii() and name.isprintable() and not {*'."\\'} & {*name}:
            return name
        name = "".join(char if char.isascii() and char.isalnum() else f"_{ord(char):x}" for char in name) + "_"
        while hasattr(module, name):
            name += "_"
        return name

    def knows(self, module: nn.Module) -> bool:
        return id(module) in self._paths

    def path(self, module: nn.Module) -> str:
        if id(module) not in self._paths:
            self._index(module, self._add_extra(module, type(module).__name__.lower()))
        return self._paths[id(module)]

    def path_from(self, callers: dict[int, str], module: nn.Module) -> str:
        """A shared module has several paths. This is the one that passes through the nearest running module."""
        first_path = self.path(module)
        pending, seen = deque([(id(module), "")]), set()
        innermost = next(reversed(callers), None)
        while pending:
            child, below = pending.popleft()
            parents = self._parents.get(child, {})
            for parent in [innermost] if innermost in parents else parents:
                path = f"{parents[parent]}.{below}" if below else parents[parent]
                if parent in callers:
                    return join(callers[parent], path)
                if parent not in seen:
                    seen.add(parent)
                    pending.append((parent, path))
        return first_path

    def names_of(self, tensor: torch.Tensor) -> int:
        return len(self._owners.get(id(tensor), ()))

    def keep(self, module: nn.Module, name: str) -> None:
        """Makes room for a tensor attribute that is neither a parameter nor a buffer."""
        self._plain_tensors.add((id(module), name))

    def keep_whole(self, module: nn.Module) -> str:
        self._whole.add(id(module))
        return self.path(module) or self.target(module, "root")

    def kept_whole(self) -> set[int]:
        """The ids of the modules that the graph calls itself."""
        return {id(part) for module in self._modules if id(module) in self._whole for part in module.modules()}

    def target(self, value: Any, hint: str) -> str:
        if id(value) in self._owners:
            module, name, _ = self._owners[id(value)][0]
            self.keep(module, name)
            return join(self._paths[id(module)], self.printable(module, name))
        if isinstance(value, nn.Module):
            self._whole.add(id(value))
        return self._extra_names.get(id(value)) or self._add_extra(value, hint)

    def is_abandoned(self, target: str) -> bool:
        """Whether nothing but this table holds the constant any more."""
        probe = {target: object()}
        return sys.getrefcount(self._extras[target]) == sys.getrefcount(probe[target])

    def _add_extra(self, value: Any, hint: str) -> str:
        name = f"_{hint}{len(self._extras)}"
        while hasattr(self.root, name) or name in self._extras:
            name += "_"
        self._extras[name] = value
        self._extra_names[id(value)] = name
        return name

    def build(self, graph: fx.Graph, checks: tuple[CallCheck, ...]) -> fx.GraphModule:
        """A GraphModule that shares the original's tensors and has the same `state_dict` keys."""
        traced = saving.blank_module()
        copies: dict[int, nn.Module] = {id(self.root): traced}
        self._fill(traced, self.root, copies)
        used = {node.target.partition(".")[0] for node in graph.nodes if node.op in ("get_attr", "call_module")}
        for name, value in self._extras.items():
            if name not in used:
                continue
            if isinstance(value, nn.Module):
                traced._modules[name] = self._hollow(value, copies)
            elif isinstance(value, torch.Tensor) and not isinstance(value, nn.Parameter):
                traced.register_buffer(name, value, persistent=False)
            else:
                setattr(traced, name, value)
        traced._checks = checks
        traced.adopt_graph(graph)
        return traced

    def _hollow(self, module: nn.Module, copies: dict[int, nn.Module]) -> nn.Module:
        if id(module) in self._whole:
            return module
        if id(module) not in copies:
            copies[id(module)] = saving.Hollow()
            self._fill(copies[id(module)], module, copies)
        return copies[id(module)]

    def _fill(self, copy: nn.Module, module: nn.Module, copies: dict[int, nn.Module]) -> None:
        vars(copy)["training"] = module.training
        for name, tensor in _own_tensors(module).items():
            new_name = self.printable(module, name)
            if name in module._parameters:
                copy._parameters[new_name] = tensor  # type: ignore[assignment]
            elif name in module._buffers or (id(module), name) in self._plain_tensors:
                copy._buffers[new_name] = tensor
                if name not in module._buffers or name in module._non_persistent_buffers_set:
                    copy._non_persistent_buffers_set.add(new_name)
        for name, child in module._modules.items():
            if child is not None:
                copy._modules[self.printable(module, name)] = self._hollow(child, copies)
