"""The built-in subjects, with their contracts."""

import importlib
import re
import shutil
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from fxgen.toolkit import TABLE, Focus
from fxlab.errors import first_line
from fxlab.known.catalogue import CATALOGUE
from fxlab.subjects import inductor_passes, ours, torch_folding, torch_passes
from fxlab.subjects.capture_as_subject import CaptureAsSubject
from fxlab.subjects.compiler import Compiler
from fxlab.subjects.inductor_family import InductorFamily
from fxlab.subjects.inserter import Inserter
from fxlab.subjects.propagator import Propagator
from fxlab.subjects.runtimes import RUNTIMES
from fxlab.subjects.subject import Subject
from fxlab.subjects.system import BuiltinPass
from fxlab.subjects.tracer import Tracer
from fxlab.subjects.tracker import Tracker

_EVERY_IR = ("export", "fx", "aten", "core", "dynamo")
_STATIC_IRS = ("fx", "aten", "export", "core")
# Each is drawn as often as it is named. Capturing a symbolic program costs more than propagating its shapes.
_MOSTLY_FX = ("fx", "aten", "fx", "fx", "export", "fx", "fx", "aten", "core")
_ANYTHING = Focus(symbolic=0.3)
# What a folder gets wrong is mostly a call on constants that draws or writes.
_CONSTANTS = Focus(
    ("dropout", "rand_like", "bernoulli", "add_", "copy_"), {"weights_only": 14}, symbolic=0.2, strength=0.1
)
_ANY_TENSOR = Focus(("quantized_tensor",) * 4 + ("t", "cond"), symbolic=0.3, strength=0.12)
_BATCH_NORMS = Focus(("Conv1d", "Conv2d", "Linear", "BatchNorm1d", "BatchNorm2d"), {"chain": 6, "data": 0.3})
_DEAD_CODE = Focus(
    ("size", "numel", "dropout", "batch_norm", "add_", "setitem", "mul", "sum"), {"sizes": 2}, symbolic=0.3
)
_IN_PLACE_CANDIDATES = Focus(
    ("add", "mul", "neg", "tril", "select", "slice", "t", "unsqueeze", "view", "select_scatter", "slice_scatter"),
    {"data": 0.1, "weights_only": 0.1, "shared_layer": 0.1, "shared_weight": 0.1, "sizes": 0.3},
    symbolic=0.05,
)
_EFFECTS = Focus(idioms={"view_write": 3, "state": 2, "shared_layer": 4, "data": 0.3}, symbolic=0.1)
# A fake kernel mostly goes wrong in its strides, given an operand that isn't contiguous.
_LAYOUTS = Focus(("t", "transpose", "permute"), symbolic=0.3, strength=0.3)
_WRITES = Focus(tuple(name for name, rule in TABLE.items() if rule.family == "write"), {"data": 0.2}, strength=0.5)
_SPLITS = Focus(
    ("split", "split", "cat", "cat", "stack", "unbind", "chunk", "squeeze", "select", "reshape", "tanh", "clamp"),
    {"chain": 3, "data": 0.1},
    symbolic=0.1,
)
_SIBLINGS = Focus(
    ("linear", "Linear", "layer_norm", "tanh", "sigmoid", "relu", "clamp", "nan_to_num", "addmm", "add", "sub", "div"),
    {"siblings": 25, "repeat": 3, "data": 0.1},
    symbolic=0.1,
)
_NO_OPS = Focus(
    ("slice", "slice_scatter", "repeat", "pad", "to", "round", "pow", "cat", "view", "clone", "copy_", "contiguous"),
    {"view_write": 3, "data": 0.3},
    (0, 1),
    0.3,
)
_ATTENTION = Focus(("matmul", "softmax", "transpose", "div", "masked_fill"), {"block": 40, "data": 0}, symbolic=0.1)
_JOINT = Focus(("to", "view", "permute", "bmm", "softmax", "mul", "div", "full", "scatter"), {"chain": 3}, symbolic=0.2)
_POST_GRAD = Focus(("mm", "add", "cumsum", "full", "cat", "split", "slice", "amax", "max"), {"chain": 3}, symbolic=0.2)

# Where the folders, propagators and inserters do their work. Export and dynamo run theirs inside the capture.
_CODE = {
    "fxlab-(fold|split)": "fxlab.passes._folding",
    "fxlab-shapes-.*": "fxlab.passes._shapes",
    "fxlab-asserts": "fxlab.passes._asserts",
    "torch-(export-fold.*|constant-graph)": "torch._export.passes.constant_folding",
    "torch-inductor-fold": "torch._inductor.constant_folding",
    "torch-split-const": "torch.fx.experimental.const_fold",
    "torch-shapes-.*": "torch.fx.passes.shape_prop",
    "torch-.*asserts": "torch.fx.passes.runtime_assert",
}


def _missing(requirement: str) -> str | None:
    module, _, name = requirement.partition(":")
    try:
        getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        return f"torch {torch.__version__} has no {module}.{name} ({first_line(error)})"
    return None


def _no_compiler() -> str | None:
    return None if any(map(shutil.which, ("g++", "clang++", "c++"))) else "Inductor needs a C++ compiler"


def _in_eval_mode(gm: torch.fx.GraphModule) -> bool:
    return not any(module.training for module in gm.modules() if not any(module.children()))


def _entry(
    fn: Callable[..., Any],
    irs: Any = (),
    needs: Any = None,
    *,
    kind: type[Subject] = Subject,
    focus: Focus | None = _ANYTHING,
    system: str | None = None,
    programs_a_capture: int = 0,
    **contract: Any,
) -> Subject:
    """`needs` is the name of something in torch, or a function that says what is missing."""
    subject = kind(fn, irs=irs, **contract)
    subject.focus, subject.system, subject.programs_a_capture = focus, system, programs_a_capture
    subject.unavailable = partial(_missing, needs) if isinstance(needs, str) else needs
    return subject


@cache
def _table() -> dict[str, Subject]:
    export_fold = "torch._export.passes.constant_folding:constant_fold"
    shape_prop = "torch.fx.passes.shape_prop:ShapeProp"
    asserts = "torch.fx.passes.runtime_assert:insert_deferred_runtime_asserts"
    folder = partial(_entry, kind=BuiltinPass, focus=_CONSTANTS)
    propagator = partial(_entry, irs=_MOSTLY_FX, kind=Propagator, system="shapes")
    inserter = partial(_entry, inserts_asserts=True, focus=Inserter.leaning, system="asserts")
    capture = partial(inserter, torch_passes.as_captured, needs=asserts, kind=CaptureAsSubject)
    tracer = partial(_entry, kind=Tracer, system="tracer")
    tracker = partial(_entry, kind=Tracker, focus=Tracker.leaning, system="tracker")
    jit = partial(tracer, needs="torch.jit._trace:trace", refusals=NotImplementedError)
    family = partial(_entry, kind=InductorFamily)
    no_ops = inductor_passes.remove_no_ops
    aten_irs = ("export", "aten", "core", "fx")
    return {
        "fxlab-fold": folder(ours.fold, _EVERY_IR, system="folding"),
        "fxlab-split": folder(ours.split, _EVERY_IR),
        "torch-export-fold": folder(torch_folding.export_constant_fold, aten_irs, export_fold, system="folding"),
        "torch-export-fold-constrained": folder(torch_folding.constrained_constant_fold, aten_irs, export_fold),
        "torch-export-fold-unpatched": folder(torch_folding.unpatched_constant_fold, aten_irs, export_fold),
        "torch-constant-graph": folder(torch_folding.constant_graph, aten_irs, export_fold),
        "torch-inductor-fold": folder(
            torch_folding.inductor_constant_fold,
            aten_irs,
            "torch._inductor.constant_folding:constant_fold",
            system="folding",
        ),
        "torch-split-const": folder(
            torch_folding.split_constants, _STATIC_IRS, "torch.fx.experimental.const_fold:split_const_subgraphs"
        ),
        "torch-uniform-fold": _entry(
            torch_folding.uniform_value_fold,
            ("core", "aten"),
            "torch._inductor.fx_passes.joint_graph:constant_fold_uniform_value",
            focus=Focus(("mul", "add", "zeros", "ones", "full", "zeros_like"), {"weights_only": 3, "state": 3}, (0, 1)),
        ),
        "fxlab-shapes-real": propagator(partial(ours.shapes, mode="real"), focus=_ANY_TENSOR),
        "fxlab-shapes-fake": propagator(partial(ours.shapes, mode="fake"), focus=_LAYOUTS),
        "fxlab-shapes-symbolic": propagator(partial(ours.shapes, mode="symbolic"), focus=Propagator.leaning),
        "torch-shapes-real": propagator(torch_passes.shape_prop, needs=shape_prop, focus=_ANY_TENSOR),
        "torch-shapes-fake": propagator(torch_passes.fake_shape_prop, needs=shape_prop, focus=_LAYOUTS),
        "torch-shapes-symbolic": propagator(
            torch_passes.symbolic_shape_prop, needs=shape_prop, focus=Propagator.leaning
        ),
        "fxlab-asserts": inserter(ours.asserts, ("aten", "export", "aten", "aten", "core", "dynamo")),
        "torch-asserts": inserter(torch_passes.deferred_asserts, "aten", asserts),
        "torch-export-asserts": capture(("export", "core")),
        "torch-strict-export-asserts": capture(torch_passes.strict_export),
        "torch-dynamo-asserts": capture("dynamo"),
        "fxlab-trace": tracer(ours.trace),
        "fxlab-trace-outplace": tracer(ours.outplace_trace, focus=_WRITES),
        "torch-jit-trace": jit(torch_passes.jit_trace),
        "torch-jit-trace-outplace": jit(torch_passes.outplace_jit_trace, focus=_WRITES),
        "fxlab-tracker": tracker(ours.tracker),
        "torch-tracker": tracker(torch_passes.module_tracker, needs="torch.utils.module_tracker:ModuleTracker"),
        "torch-cse": _entry(
            torch_passes.common_subexpressions,
            ("aten", "export", "core"),
            "torch.fx.passes.dialect.common.cse_pass:CSEPass",
            focus=Focus(idioms={"repeat": 12}, symbolic=0.1),
            functional=True,
        ),
        "torch-reinplace": _entry(
            torch_passes.reinplace_pass,
            "aten",
            "torch.fx.passes.reinplace:reinplace",
            focus=_IN_PLACE_CANDIDATES,
            functional=True,
        ),
        "torch-split-module": _entry(
            torch_passes.split_in_parts, _STATIC_IRS, "torch.fx.passes.split_module:split_module", focus=_EFFECTS
        ),
        "torch-dce": _entry(torch_passes.dead_code, ("fx", "aten", "export", "core"), focus=_DEAD_CODE),
        "torch-fuse": _entry(
            torch_passes.fuse_batch_norm,
            "fx",
            "torch.fx.experimental.optimization:fuse",
            focus=_BATCH_NORMS,
            precondition=_in_eval_mode,
        ),
        "aot_eager": _entry(torch_passes.aot_eager, "dynamo", kind=Compiler),
        # Programs that stand side by side mostly share one call of the C++ compiler.
        "inductor": _entry(torch_passes.inductor, "dynamo", _no_compiler, kind=Compiler, programs_a_capture=8),
        "inductor-split-cat": family(
            inductor_passes.split_cat, ("pre-grad", "post-grad"), module="split_cat", focus=_SPLITS
        ),
        "inductor-batch-fusion": family(
            inductor_passes.batch_fusion, ("pre-grad", "post-grad"), module="group_batch_fusion", focus=_SIBLINGS
        ),
        # It sets out to add no alias between inputs and outputs.
        "inductor-no-ops": family(
            no_ops, "joint", module="post_grad", focus=_NO_OPS, off=("joint", "post-grad"), also="aliasing"
        ),
        "inductor-attention": family(
            inductor_passes.attention,
            "joint",
            module="fuse_attention",
            focus=_ATTENTION,
            off=("joint",),
            after=(no_ops, inductor_passes.remove_pointless_views),
        ),
        "inductor-joint-patterns": family(
            inductor_passes.joint_patterns, "joint", module="joint_graph", focus=_JOINT, off=("joint",), after=no_ops
        ),
        "inductor-post-grad-patterns": family(
            inductor_passes.post_grad_patterns,
            "post-grad",
            _no_compiler,
            module="post_grad",
            focus=_POST_GRAD,
            off=("post-grad",),
        ),
        **{name: make() for name, make in RUNTIMES.items()},
    }


def builtin(name: str) -> Subject:
    subject = _table()[name]
    if isinstance(subject, Propagator):
        subject.promised = ("type", "unbacked_bindings") if name.startswith("torch") else ("type",)
    subject.code = next(((module,) for pattern, module in _CODE.items() if re.fullmatch(pattern, name)), ())
    subject.name, subject.known = name, tuple(known for known in CATALOGUE if name in known.subjects)
    return subject
