"""How a program's source names a function or an operator, and the imports that make that work."""

import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch._library import custom_ops, simple_registry
from torch._ops import OpOverload, OpOverloadPacket

from fxgen.calls.schemas import overload_of

Imports = tuple[str, ...]

_MACHINERY = re.compile(r"torch$|torch\.(library|_library|_ops|_meta_registrations|_decomp|_refs)")


def _module_reference(name: str) -> tuple[str, Imports]:
    """By its name where that works, since a module that registers operators mustn't run twice."""
    file = getattr(sys.modules[name], "__file__", None) or ""
    if (
        not file
        or name.partition(".")[0] == "torch"
        or "-packages" in file
        or file.startswith(sys.base_prefix + "/lib/")
    ):
        return name, (f"import {name}",)
    path = Path(file).absolute()
    parts = [*name.split("."), *["__init__"] * (path.stem == "__init__")]
    if (
        list(path.with_suffix("").parts[-len(parts) :]) == parts
        and all(map(str.isidentifier, parts))
        and name != "__main__"
    ):
        root = str(path.parents[len(parts) - 1])
        return name, ("import sys", f"sys.path += [{root!r}] * ({root!r} not in sys.path)", f"import {name}")
    alias = "user_" + "".join(char if char.isalnum() else "_" for char in name)
    return alias, (
        "import runpy, sys, types",
        f"{alias} = sys.modules.get({name!r}) if getattr(sys.modules.get({name!r}), '__file__', '') == {file!r} "
        f"else types.SimpleNamespace(**runpy.run_path({file!r}))",
    )


@cache
def _homes(operator: OpOverload) -> list[str]:
    """The modules that hold its definition, its kernels and its fake implementation."""
    name = operator.name()
    files = re.findall(r"registered at (.+?\.py):\d+", torch._C._dispatch_dump(name))
    kernel = simple_registry.singleton.find(name).fake_impl.kernel
    files += [kernel.source.rpartition(":")[0]] if kernel else []
    # From their dictionaries, since lazy modules import something on any other access.
    contents = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    modules = {each.get("__file__"): each.get("__name__", "") for each in contents}
    homes = [modules[file] for file in files if file in modules]
    if definition := custom_ops.OPDEFS.get(name):
        homes.insert(0, definition._init_fn.__module__)
    # Compiled code leaves no trace of a module, but its namespace is often its package.
    return [home for home in homes or [operator.namespace] if home in sys.modules and not _MACHINERY.match(home)]


def reference(target: Any, *other_homes: str) -> tuple[str, Imports]:
    """Raises TypeError for what has no name. `other_homes` may have registered an operator that shows none."""
    if isinstance(target := overload_of(target), OpOverload | OpOverloadPacket):
        overload = target if isinstance(target, OpOverload) else getattr(target, target.overloads()[0])
        homes = () if overload.namespace in ("aten", "prims") else _homes(overload) or other_homes
        return f"torch.ops.{target}", tuple(
            dict.fromkeys(line for home in homes for line in _module_reference(home)[1])
        )
    name = getattr(target, "__name__", "")
    for owner in ("torch", "torch.nn.functional", "torch.linalg", "torch.special", "torch.fft"):
        if getattr(sys.modules[owner], name, None) is target:
            return f"{owner}.{name}", ()
    if getattr(sys.modules.get(home := getattr(target, "__module__", "")), name, None) is not target:
        raise TypeError(f"{target!r} can't be named in a program: it is no torch operator or module-level function")
    alias, lines = _module_reference(home)
    return f"{alias}.{name}", lines
