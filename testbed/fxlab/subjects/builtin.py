"""The built-in subjects, with their contracts."""

from collections.abc import Callable
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

import torch

from fxlab import tracing
from fxlab.contract import OPTIONS
from fxlab.errors import first_line
from fxlab.known.catalogue import CATALOGUE
from fxlab.plugins import registered
from fxlab.subjects import ours, torch_folding, torch_passes
from fxlab.subjects.capture_as_subject import CaptureAsSubject
from fxlab.subjects.inserter import Inserter
from fxlab.subjects.propagator import Propagator
from fxlab.subjects.subject import Subject
from fxlab.subjects.tracer import Tracer
from fxlab.subjects.tracker import Tracker

_STATIC_IRS = ("fx", "aten", "export", "core")
# Each gets time by how often it is named. Only on `fx` does a real graph cost as little as a sketch.
_MOSTLY_FX = (*_STATIC_IRS, "fx", "fx")
_FOLDED = ("export", "aten", "core", "fx", "fx", "fx")


def _missing(code: str) -> str | None:
    try:
        resolve_name(code)
    except (ImportError, AttributeError) as error:
        return f"torch {torch.__version__} has no {code.replace(':', '.')} ({first_line(error)})"
    return None


def _in_eval_mode(gm: torch.fx.GraphModule) -> bool:
    return not any(module.training for module in gm.modules() if not any(module.children()))


def entry(fn: Any, irs: Any = (), code: str = "", kind: Any = Subject, **terms: Any) -> Subject:
    """`fn` is a module:name, or an adapter for what `code` names. `terms` are options of a contract, or attributes."""
    contract = {option.name: terms.pop(option.name) for option in OPTIONS if option.name in terms}
    if isinstance(fn, str):
        terms["unavailable"] = partial(_missing, fn)
        fn = torch_passes.as_captured if _missing(fn) else resolve_name(fn)
    subject: Subject = kind(fn, irs=irs, **contract)
    vars(subject).update({"code": (code,), "unavailable": partial(_missing, code)} if code else {}, **terms)
    return subject


def _row(*given: Any, **terms: Any) -> Callable[[], Subject]:
    return partial(entry, *given, **terms)


def _table() -> dict[str, Callable[[], Subject]]:
    folding, asserts = "torch._export.passes.constant_folding", "torch.fx.passes.runtime_assert"
    joint_graph = "torch._inductor.fx_passes.joint_graph"
    folder = partial(_row, irs=_FOLDED, code=folding, samples_lines=True)
    our_folder = partial(folder, irs=(*_FOLDED, "dynamo"), code="fxlab.passes._folding")
    propagator = partial(_row, irs=_MOSTLY_FX, kind=Propagator, system="shapes")
    our_shapes = partial(propagator, code="fxlab.passes._shapes", promised=("type",))
    shapes = partial(propagator, code="torch.fx.passes.shape_prop", promised=("type", "unbacked_bindings"))
    inserter = partial(_row, code=asserts, kind=Inserter, system="asserts", samples_lines=True)
    capture = partial(inserter, torch_passes.as_captured, kind=CaptureAsSubject)
    tracer = partial(_row, kind=Tracer, system="tracer")
    jit = partial(tracer, refusals=NotImplementedError)
    tracker = partial(_row, kind=Tracker, system="tracker")
    return {
        "fxlab-fold": our_folder(ours.fold, system="folding"),
        "fxlab-split": our_folder("fxlab.passes:split_constants"),
        "torch-export-fold": folder(torch_folding.export_constant_fold, system="folding"),
        "torch-export-fold-constrained": folder(torch_folding.constrained_constant_fold),
        "torch-export-fold-unpatched": folder(torch_folding.unpatched_constant_fold),
        "torch-constant-graph": folder(torch_folding.constant_graph),
        "torch-inductor-fold": folder("torch._inductor.constant_folding:constant_fold", code="", system="folding"),
        "torch-split-const": folder("torch.fx.experimental.const_fold:split_const_subgraphs", irs=_STATIC_IRS, code=""),
        "torch-uniform-fold": _row(f"{joint_graph}:constant_fold_uniform_value", ("core", "aten")),
        "fxlab-shapes-real": our_shapes(partial(ours.shapes, mode="real")),
        "fxlab-shapes-fake": our_shapes(partial(ours.shapes, mode="fake")),
        "fxlab-shapes-symbolic": our_shapes(partial(ours.shapes, mode="symbolic")),
        "torch-shapes-real": shapes(torch_passes.shape_prop),
        "torch-shapes-fake": shapes(torch_passes.fake_shape_prop),
        "torch-shapes-symbolic": shapes(partial(torch_passes.fake_shape_prop, static=False)),
        "fxlab-asserts": inserter(
            ours.asserts, ("aten", "export", "aten", "aten", "core", "dynamo"), code="fxlab.passes._asserts"
        ),
        "torch-asserts": inserter(torch_passes.deferred_asserts, "aten"),
        "torch-export-asserts": capture(("export", "core")),
        "torch-strict-export-asserts": capture(torch_passes.strict_export),
        "torch-dynamo-asserts": capture("dynamo"),
        "fxlab-trace": tracer(tracing.trace),
        "fxlab-trace-outplace": tracer(partial(tracing.trace, force_outplace=True)),
        "torch-jit-trace": jit(torch_passes.jit_trace),
        "torch-jit-trace-outplace": jit(partial(torch_passes.jit_trace, outplace=True)),
        "fxlab-tracker": tracker(tracing.ModuleTracker),
        "torch-tracker": tracker("torch.utils.module_tracker:ModuleTracker"),
        "torch-cse": _row(
            torch_passes.common_subexpressions,
            ("aten", "export", "core"),
            "torch.fx.passes.dialect.common.cse_pass:CSEPass",
            functional=True,
        ),
        "torch-reinplace": _row("torch.fx.passes.reinplace:reinplace", "aten", functional=True),
        "torch-split-module": _row(torch_passes.split_in_parts, _STATIC_IRS, "torch.fx.passes.split_module"),
        "torch-dce": _row(torch_passes.dead_code, _STATIC_IRS),
        "torch-fuse": _row(
            torch_passes.fuse_batch_norm, "fx", "torch.fx.experimental.optimization:fuse", precondition=_in_eval_mode
        ),
        "aot_eager": _row(torch_passes.aot_eager, "dynamo", owns_aot_autograd=True),
    }


@cache
def builtin(name: str) -> Subject:
    subject = (_table().get(name) or registered("subjects")[name].load())()
    subject.name, subject.is_built_in = name, True
    subject.known = tuple(known for known in CATALOGUE if name in known.subjects)
    return subject
