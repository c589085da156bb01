"""The frameworks that passes live in. A host says which IR a pass takes, how it is called and what it answers for."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fxlab.irs.domain import Domain
from fxlab.irs.edge import DEVICE_ALLOW, DEVICE_DOMAIN
from fxlab.judge import managers
from fxlab.oracles.tolerance import Tolerance


@dataclass(frozen=True)
class Host:
    name: str
    home: str = r"(?!)"  # a pattern for the modules that define its passes and their base classes
    ir: str = ""  # the IR that only its passes take
    irs_of: Callable[[Any], tuple[str, ...]] = lambda given: ("export",)
    managers: Mapping[str, Callable[[Any, Any], Any]] = field(default_factory=dict)  # by what the pass takes
    domain: Domain = field(default_factory=Domain)
    functional: bool = False
    allow: tuple[str, ...] = ()
    tolerance: Tolerance = Tolerance()  # noqa: RUF009
    refusals: tuple[str, ...] = ()  # its exceptions for what it doesn't support, as module:name
    after: tuple[str, ...] = ()  # its own passes that run before the others, as module:name
    refuses_in_words: bool = False  # its passes say "not supported" with whatever exception
    is_strict: bool = True  # a pass must report its changes, and a program that it returns must pass the verifier


def _owners(given: Any) -> Iterator[Any]:
    """The function or the classes that a pass is made of. A pass manager is made of its passes too."""
    given = inspect.unwrap(given.func if isinstance(given, partial) else getattr(given, "__self__", given))
    if inspect.isfunction(given):
        yield given
        return
    yield from (given if isinstance(given, type) else type(given)).__mro__
    held = getattr(given, "passes", ())
    for inner in held if isinstance(held, list | tuple) else ():
        yield from _owners(inner)


def _executorch_irs(given: Any) -> tuple[str, ...]:
    """Some of ExecuTorch's passes run before `to_edge`. Their modules name ATen operators, and no edge ones."""
    for module in dict.fromkeys(owner.__module__ for owner in _owners(given)):
        if module == "executorch.exir.pass_base":
            break
        with suppress(OSError, TypeError, KeyError):
            source = inspect.getsource(sys.modules[module])
            if re.search(r"ops\.edge\b|EdgeOpOverload", source):
                break
            if "torch.ops.aten." in source:
                return ("export", "core")
    return ("edge",)


NO_HOST = Host("torch")
HOSTS = (
    Host(
        "ExecuTorch",
        r"executorch\.",
        "edge",
        _executorch_irs,
        dict.fromkeys(("gm", "graph"), managers.through_executorch),
        DEVICE_DOMAIN,
        functional=True,
        allow=DEVICE_ALLOW,
        tolerance=Tolerance(steps=1),
        refuses_in_words=True,
    ),
    Host(
        "TICO",
        r"tico\.",
        "tico",
        lambda given: ("tico",),
        {"exported": managers.through_tico},
        DEVICE_DOMAIN,
        functional=True,
        allow=DEVICE_ALLOW,
        tolerance=Tolerance(steps=1),
        refuses_in_words=True,
        refusals=("tico.utils.errors:NotYetSupportedError",),
        after=("tico.passes.convert_layout_op_to_reshape:ConvertLayoutOpToReshape",),
        is_strict=False,
    ),
    Host("Inductor", r"torch\._inductor\.(custom_graph_pass|pattern_matcher)", irs_of=lambda given: ("post-grad",)),
    Host("export", r"torch\._export\.pass_base", managers=dict.fromkeys(("gm", "graph"), managers.through_export)),
)


def host_of(passes: Sequence[Any], irs: Sequence[Any] = ()) -> Host:
    """By what the passes are made of. For plain functions, by the IR that was asked for."""
    modules = {str(owner.__module__) for given in passes for owner in _owners(given)}
    by_kind = (host for host in HOSTS if any(re.match(host.home, module) for module in modules))
    return next(by_kind, None) or next((host for host in HOSTS if host.ir in irs), NO_HOST)
