"""The built-in subjects, with their contracts."""

from collections.abc import Callable
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

import torch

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

_EVERY_IR = ("export", "fx", "aten", "core", "dynamo")
_STATIC_IRS = ("fx", "aten", "export", "core")
# Each is drawn as often as it is named. Capturing a symbolic program costs more than propagating its shapes.
_MOSTLY_FX = ("fx", "aten", "fx", "fx", "export", "fx", "fx", "aten", "core")


def _missing(code: str) -> str | None:
    try:
        resolve_name(code)
    except (ImportError, AttributeError) as error:
        return f"torch {torch.__version__} has no {code.replace(':', '.')} ({first_line(error)})"
    return None


def _in_eval_mode(gm: torch.fx.GraphModule) -> bool:
    return not any(module.training for module in gm.modules() if not any(module.children()))


def entry(fn: Callable[..., Any], irs: Any = (), code: str = "", kind: Any = Subject, **terms: Any) -> Subject:
    """`code` names the module, or the module:name, that `fn` is an adapter for. `terms` are options or attributes."""
    contract = {option.name: terms.pop(option.name) for option in OPTIONS if option.name in terms}
    subject: Subject = kind(fn, irs=irs, **contract)
    vars(subject).update({"code": (code,), "unavailable": partial(_missing, code)} if code else {}, **terms)
    return subject


@cache
def _table() -> dict[str, Subject]:
    folding, asserts = "torch._export.passes.constant_folding", "torch.fx.passes.runtime_assert"
    folder = partial(entry, irs=("export", "aten", "core", "fx"), code=folding, samples_lines=True)
    our_folder = partial(folder, irs=_EVERY_IR, code="fxlab.passes._folding")
    propagator = partial(entry, irs=_MOSTLY_FX, kind=Propagator, system="shapes")
    our_shapes = partial(propagator, code="fxlab.passes._shapes", promised=("type",))
    shapes = partial(propagator, code="torch.fx.passes.shape_prop", promised=("type", "unbacked_bindings"))
    inserter = partial(entry, code=asserts, kind=Inserter, system="asserts")
    capture = partial(inserter, torch_passes.as_captured, kind=CaptureAsSubject, samples_lines=True)
    tracer = partial(entry, kind=Tracer, system="tracer")
    tracker = partial(entry, kind=Tracker, system="tracker")
    return {
        "fxlab-fold": our_folder(ours.fold, system="folding"),
        "fxlab-split": our_folder(ours.split),
        "torch-export-fold": folder(torch_folding.export_constant_fold, system="folding"),
        "torch-export-fold-constrained": folder(torch_folding.constrained_constant_fold),
        "torch-export-fold-unpatched": folder(torch_folding.unpatched_constant_fold),
        "torch-constant-graph": folder(torch_folding.constant_graph),
        "torch-inductor-fold": folder(
            torch_folding.inductor_constant_fold, code="torch._inductor.constant_folding", system="folding"
        ),
        "torch-split-const": folder(
            torch_folding.split_constants, irs=_STATIC_IRS, code="torch.fx.experimental.const_fold"
        ),
        "torch-uniform-fold": entry(
            torch_folding.uniform_value_fold,
            ("core", "aten"),
            "torch._inductor.fx_passes.joint_graph:constant_fold_uniform_value",
        ),
        "fxlab-shapes-real": our_shapes(partial(ours.shapes, mode="real")),
        "fxlab-shapes-fake": our_shapes(partial(ours.shapes, mode="fake")),
        "fxlab-shapes-symbolic": our_shapes(partial(ours.shapes, mode="symbolic")),
        "torch-shapes-real": shapes(torch_passes.shape_prop),
        "torch-shapes-fake": shapes(torch_passes.fake_shape_prop),
        "torch-shapes-symbolic": shapes(torch_passes.symbolic_shape_prop),
        "fxlab-asserts": inserter(
            ours.asserts, ("aten", "export", "aten", "aten", "core", "dynamo"), code="fxlab.passes._asserts"
        ),
        "torch-asserts": inserter(torch_passes.deferred_asserts, "aten"),
        "torch-export-asserts": capture(("export", "core")),
        "torch-strict-export-asserts": capture(torch_passes.strict_export),
        "torch-dynamo-asserts": capture("dynamo"),
        "fxlab-trace": tracer(ours.trace),
        "fxlab-trace-outplace": tracer(ours.outplace_trace),
        "torch-jit-trace": tracer(torch_passes.jit_trace, refusals=NotImplementedError),
        "torch-jit-trace-outplace": tracer(torch_passes.outplace_jit_trace, refusals=NotImplementedError),
        "fxlab-tracker": tracker(ours.tracker),
        "torch-tracker": tracker(torch_passes.module_tracker, code="torch.utils.module_tracker"),
        "torch-cse": entry(
            torch_passes.common_subexpressions,
            ("aten", "export", "core"),
            "torch.fx.passes.dialect.common.cse_pass:CSEPass",
            functional=True,
        ),
        "torch-reinplace": entry(torch_passes.reinplace_pass, "aten", "torch.fx.passes.reinplace", functional=True),
        "torch-split-module": entry(torch_passes.split_in_parts, _STATIC_IRS, "torch.fx.passes.split_module"),
        "torch-dce": entry(torch_passes.dead_code, _STATIC_IRS),
        "torch-fuse": entry(
            torch_passes.fuse_batch_norm, "fx", "torch.fx.experimental.optimization:fuse", precondition=_in_eval_mode
        ),
        "aot_eager": entry(torch_passes.aot_eager, "dynamo", owns_aot_autograd=True),
    }


def builtin(name: str) -> Subject:
    subject = _table()[name] if name in _table() else registered("subjects")[name].load()()
    subject.name, subject.is_built_in = name, True
    subject.known = tuple(known for known in CATALOGUE if name in known.subjects)
    return subject
