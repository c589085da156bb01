"""The frameworks that passes live in. A host says which IR a pass takes, how it is called and what it answers for."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from typing import Any

from fxlab.irs.domain import Domain
from fxlab.irs.edge import DEVICE_ALLOW, DEVICE_DOMAIN
from fxlab.judge import managers
from fxlab.oracles.tolerance import Tolerance
from fxlab.subjects import pipelines

_PROSE = re.compile(r'""".*?"""|#[^\n]*', re.DOTALL)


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
    before_edge: Mapping[str, Any] = field(default_factory=dict)  # constructor arguments for a pass on ATen's graphs
    context: Callable[[], AbstractContextManager[Any]] | None = None  # what its operators need in order to run
    pipeline: pipelines.HostPipeline | None = None
    reads_metadata: bool = False  # its later stages act on what a pass notes on a node in place of an operator
    is_a_device: bool = False  # it has no empty tensors, and no integers that float32 can't hold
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


def _runs_before_edge(given: Any) -> bool:
    """Such a pass names mostly ATen's operators, not the edge dialect's. If its class names none, its module may."""
    owners = list(takewhile(lambda owner: owner.__module__ != "executorch.exir.pass_base", _owners(given)))
    for holder in (*owners[:1], *dict.fromkeys(sys.modules.get(owner.__module__) for owner in owners)):
        with suppress(OSError, TypeError):
            source = inspect.getsource(holder)  # type: ignore[arg-type]
            edge = set(re.findall(r"ops\.edge\.\w+\.(\w+)|EdgeOpOverload", source))
            aten = set(re.findall(r"(?:torch\.ops\.|[\s(\[{])aten\.(\w+)\.\w", re.sub(_PROSE, "", source)))
            if edge or aten:
                return len(aten - edge) > len(edge)
    return False


def _edge_or(*earlier: str) -> Callable[[Any], tuple[str, ...]]:
    return lambda given: earlier if _runs_before_edge(given) else ("edge",)


def _irs_in_exir(given: Any) -> tuple[str, ...]:
    """What `to_edge` runs itself would find nothing left to do on `edge`."""
    from executorch.exir.passes import base_pre_op_replace_passes

    makes_edge = next(_owners(given)) in [next(_owners(own)) for own in base_pre_op_replace_passes]
    return ("export", "core") if makes_edge or _runs_before_edge(given) else ("edge",)


NO_HOST = Host("torch")
_EXECUTORCH = Host(
    "ExecuTorch",
    r"executorch\.",
    "edge",
    _edge_or("export", "core"),
    dict.fromkeys(("gm", "graph"), managers.through_executorch),
    DEVICE_DOMAIN,
    functional=True,
    allow=DEVICE_ALLOW,
    tolerance=Tolerance(steps=1),
    reads_metadata=True,
    is_a_device=True,
    refuses_in_words=True,
)


def _part(name: str, package: str, manager: Callable[[Any, Any], Any], **differences: Any) -> Host:
    """A part of ExecuTorch that calls its passes in a way of its own."""
    home, calls = re.escape(f"executorch.{package}") + r"\b", dict.fromkeys(_EXECUTORCH.managers, manager)
    return replace(_EXECUTORCH, name=name, home=home, ir="", managers=calls, **differences)


HOSTS = (
    _part(
        "Arm",
        "backends.arm",
        managers.through_arm,
        irs_of=_edge_or("export"),
        domain=replace(DEVICE_DOMAIN, dtypes=("float32", "int32")),
        tolerance=Tolerance(1e-3, 1e-3, 1),  # as in Arm's own tests, since some operators become polynomials
        refusals=("executorch.backends.arm.tosa.dialect.lib:TosaValueError",),
        before_edge={"tfa_pass": True},
        context=managers.arm_context,
        pipeline=pipelines.ARM,
    ),
    _part("Cadence", "backends.cadence", managers.through_cadence, irs_of=_edge_or("export")),
    _part(
        "Qualcomm",
        "backends.qualcomm",
        managers.through_a_delegate,
        irs_of=_edge_or("export"),
        allow=(*DEVICE_ALLOW, "health"),  # its pipeline traces the graph again, which renews the metadata
        before_edge={"quantization_capture": True},
    ),
    _part("XNNPACK", "backends.xnnpack", managers.through_executorch, pipeline=pipelines.XNNPACK),
    _part("ExecuTorch", "exir.passes", managers.in_place_and_unverified, irs_of=_irs_in_exir, pipeline=pipelines.EXIR),
    _EXECUTORCH,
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
        is_a_device=True,
        refuses_in_words=True,
        refusals=("tico.utils.errors:NotYetSupportedError",),
        after=("tico.passes.convert_layout_op_to_reshape:ConvertLayoutOpToReshape",),
        pipeline=pipelines.TICO,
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
