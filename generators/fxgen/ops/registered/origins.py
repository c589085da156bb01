"""The imports that register an operator, for a program's source."""

import re
import sys
from typing import Any

import torch
from torch._library import custom_ops, simple_registry

from fxgen.ops.custom import module_reference

_MACHINERY = re.compile(r"torch$|torch\.(library|_library|_ops|_meta_registrations|_decomp|_refs)")


def _by_file() -> dict[Any, str]:
    # From their dictionaries, since lazy modules import something on any other access.
    contents = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    return {each.get("__file__"): each.get("__name__", "") for each in contents}


def _homes(operator: Any) -> list[str]:
    """The modules that hold its definition, its kernels and its fake implementation."""
    name = operator.name()
    files = re.findall(r"registered at (.+?\.py):\d+", torch._C._dispatch_dump(name))
    kernel = simple_registry.singleton.find(name).fake_impl.kernel
    files += [kernel.source.rpartition(":")[0]] if kernel else []
    modules = _by_file()
    homes = [modules[file] for file in files if file in modules]
    if definition := custom_ops.OPDEFS.get(name):
        homes.insert(0, definition._init_fn.__module__)
    return [home for home in dict.fromkeys(homes) if home in sys.modules and not _MACHINERY.match(home)]


def registering_imports(operator: Any) -> tuple[str, ...]:
    """Empty for torch's built-in operators, and where it can't be known."""
    if operator.namespace == "aten":
        return ()
    # Compiled code leaves no trace of a module, but its namespace is often its package.
    homes = _homes(operator) or [operator.namespace] * (operator.namespace in sys.modules)
    return tuple(dict.fromkeys(line for home in homes for line in module_reference(home)[1]))
