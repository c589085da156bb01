"""Runs a script as a new process would: with none of the user's modules loaded, and none of the caller's settings.

Importing torch takes seconds, so that is a fork which has forgotten those. A new interpreter is the second resort.
"""

import contextvars
import os
import re
import runpy
import signal
import site
import sys
import tempfile
import traceback
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import torch

from fxlab._child import Child, Died
from fxlab.scripts.spelling import is_installed

PASSES = "passes"
_SECONDS = 300  # for a script that should fail at once
_KEPT = ("torch", "fxlab", "fxgen", "fxgen_program")


class Ending(NamedTuple):
    names: list[str]  # [PASSES], or those of the exception that the script ends with and of those that caused it
    message: str = ""
    in_the_test: bool = False  # and not while it was being loaded


def _ending(path: Path) -> Ending:
    try:
        runpy.run_path(str(path), run_name="__main__")
    except BaseException as error:
        causes = [error]
        while len(causes) < 10 and (cause := causes[-1].__cause__ or causes[-1].__context__):
            causes.append(cause)
        in_the_test = any(at.f_code.co_name == "test_reproducer" for at, _ in traceback.walk_tb(error.__traceback__))
        return Ending([type(cause).__name__ for cause in causes], str(error), in_the_test)
    return Ending([PASSES])


def _is_the_users(name: str, module: Any) -> bool:
    spec = getattr(module, "__dict__", {}).get("__spec__")
    place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    is_source = bool(place) and (place.endswith(".py") or not spec.origin)  # type: ignore[union-attr]
    return name == "__main__" or (is_source and name.partition(".")[0] not in _KEPT and not is_installed(place))


def _serve(path: Path, seconds: int, connection: Connection) -> None:
    held: list[Any] = []  # or a finalizer might delete one of the caller's files
    for name in [name for name, module in list(sys.modules.items()) if _is_the_users(name, module)]:
        held += (names := vars(sys.modules.pop(name))).values()
        names.clear()  # whatever of its code is still hooked in somewhere must not work
    for name in re.findall(r"^from (?!torch\b|fxlab|fxgen)(\S+) import", path.read_text("utf-8"), re.MULTILINE):
        if name not in sys.stdlib_module_names and not hasattr(sys.modules.get(name), "__path__"):
            held.append(sys.modules.pop(name, None))  # an installed pass's module, which may have state too
    wrapped = torch.fx._symbolic_trace._wrapped_fns_to_patch  # each trace looks these up in their modules
    for key in [key for key, names in wrapped.items() if not names]:
        del wrapped[key]
    operators = torch._library.custom_ops.OPDEFS.values()
    for value in [*held, *(each._lib for each in operators if each._init_fn.__module__ not in sys.modules)]:
        if type(value) is torch.library.Library:
            value._destroy()
    sys.path[:] = filter(None, [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *filter(is_installed, sys.path)])
    site.main()
    sys.dont_write_bytecode = True
    signal.alarm(seconds)
    torch.set_num_threads(1)  # a fork has none of its parent's
    connection.send(contextvars.Context().run(_ending, path))  # torch keeps its configuration in the context


def run(script: str, patience: float = 0, forks: bool = True) -> Ending:
    with tempfile.TemporaryDirectory(prefix="fxlab-") as folder, suppress(Died):
        (path := Path(folder, "reproducer.py")).write_text(script, encoding="utf-8", errors="backslashreplace")
        with closing(Child(partial(_serve, path, int(_SECONDS + patience)), spawn=not forks)) as child:
            return child.receive()
    return Ending(["the process ends"])


def ending_of(script: str) -> list[str]:
    return run(script, forks=False).names
