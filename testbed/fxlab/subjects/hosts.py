"""The frameworks that passes live in. A host says which IR a pass takes, how it is called and what it answers for."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

from fxlab.irs.domain import Domain
from fxlab.irs.edge import DEVICE_ALLOW, DEVICE_DOMAIN
from fxlab.judge import managers
from fxlab.oracles.tolerance import Tolerance
from fxlab.subjects import pipelines
from fxlab.subjects.hints import Hints
from fxlab.subjects.stages import edge_or, irs_in_exir, listed_by_arm, listed_by_qualcomm, owners_of

_ON_SYMBOLIC_SIZES = ("sym_size", "sym_numel", "sym_constrain_range", "sym_constrain_range_for_size", "_assert_scalar")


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
    tolerance: Tolerance = Tolerance()
    refusals: tuple[str, ...] = ()  # its exceptions for what it doesn't support, as module:name
    after: tuple[str, ...] = ()  # its own passes that run before the others, as module:name
    prepared_by: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the same, for a pass that names this key
    before_edge: Mapping[str, Any] = field(default_factory=dict)  # constructor arguments for a pass on ATen's graphs
    unlifts_before_edge: bool = False  # such a pass gets a module that holds its own weights, as a quantizer does
    context: Callable[[], AbstractContextManager[Any]] | None = None  # what its operators need in order to run
    pipeline: pipelines.HostPipeline | None = None
    metadata_keys: tuple[str, ...] = ()  # those on which its later stages act, in place of an operator
    folds_quantization: bool = False  # it keeps scales in metadata, so its graphs do without quantize operators
    is_a_device: bool = False  # its models have no empty tensors, and only the calls that a model or a quantizer makes
    lacks_int64: bool = False  # its device holds integers in 32 bits
    refuses_in_words: bool = False  # its passes say "not supported" with whatever exception
    is_strict: bool = True  # a pass must report its changes, and a program that it returns must pass the verifier

    def domain_for(self, hints: Hints) -> Domain:
        """Widened to the operators and dtypes that a pass's code names. It could never fire otherwise."""
        domain = self.domain
        if any(hints.operators[name] for name in _ON_SYMBOLIC_SIZES):
            domain = replace(domain, static=None)
        if domain.dtypes and "bool" in hints.dtypes:
            domain = replace(domain, dtypes=(*domain.dtypes, "bool"))
        return domain


NO_HOST = Host("torch")
_BEFORE_MEMORY_PLANNING = (
    "executorch.exir.passes.spec_prop_pass:SpecPropPass",
    "executorch.exir.passes.normalize_view_copy_base_pass:NormalizeViewCopyBasePass",
    "executorch.exir.passes:dead_code_elimination_pass",
)
_EXECUTORCH = Host(
    "ExecuTorch",
    r"executorch\.",
    "edge",
    edge_or("export", "core"),
    dict.fromkeys(("gm", "graph"), managers.through_executorch),
    DEVICE_DOMAIN,
    functional=True,
    allow=DEVICE_ALLOW,
    tolerance=Tolerance(steps=1),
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
        irs_of=edge_or("export", listed_by=listed_by_arm),
        domain=replace(DEVICE_DOMAIN, dtypes=("float32", "int32")),
        tolerance=Tolerance(1e-3, 1e-3, 1),  # as in Arm's own tests, since some operators become polynomials
        refusals=("executorch.backends.arm.tosa.dialect.lib:TosaValueError",),
        before_edge={"tfa_pass": True},
        unlifts_before_edge=True,
        context=managers.arm_context,
        pipeline=pipelines.ARM,
        metadata_keys=("input_qparams", "output_qparams", "float_alpha", "float_scale", "float_input_scale"),
        lacks_int64=True,
    ),
    _part("Cadence", "backends.cadence", managers.through_cadence, irs_of=edge_or("export")),
    _part(
        "Qualcomm",
        "backends.qualcomm",
        managers.through_a_delegate,
        irs_of=edge_or("export", listed_by=listed_by_qualcomm),
        allow=(*DEVICE_ALLOW, "health"),  # its pipeline traces the graph again, which renews the metadata
        before_edge={"quantization_capture": True},
        metadata_keys=("axis_order",),
        folds_quantization=True,
        lacks_int64=True,
    ),
    _part(
        "XNNPACK",
        "backends.xnnpack",
        managers.through_executorch,
        pipeline=pipelines.XNNPACK,
        metadata_keys=("XNN_FUSED_ACTIVATION", "XNN_NHWC_NODE"),
    ),
    _part(
        "ExecuTorch",
        "exir.passes",
        managers.in_place_and_unverified,
        irs_of=irs_in_exir,
        prepared_by={"spec": _BEFORE_MEMORY_PLANNING},
        pipeline=pipelines.EXIR,
    ),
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
    modules = {str(owner.__module__) for given in passes for owner in owners_of(given)}
    by_kind = (host for host in HOSTS if any(re.match(host.home, module) for module in modules))
    return next(by_kind, None) or next((host for host in HOSTS if host.ir in irs), NO_HOST)
