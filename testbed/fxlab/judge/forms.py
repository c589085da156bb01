"""Calling a pass as it was written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from fxlab._signatures import signature_of
from fxlab.errors import UsageError
from fxlab.naming import name_of

FORMS = (
    "A pass takes a GraphModule, Graph or ExportedProgram, and optionally example inputs; it returns the same kind, "
    "None, a bool or a PassResult. A torch.compile backend returns a callable."
)
_BY_NAME = dict.fromkeys(("graph", "g", "fx_graph"), "graph") | dict.fromkeys(
    ("ep", "exported", "exported_program", "program", "prog"), "exported"
)
_INPUT_NAMES = ("example_inputs", "sample_inputs", "example_args", "sample_args", "inputs")

_TELLS = {"gm": fx.GraphModule, "graph": fx.Graph, "exported": ExportedProgram}


@dataclass
class Form:
    """How to call one pass."""

    fn: Callable[..., Any]
    takes: str = "gm"  # or "graph", "exported"
    inputs: str = ""  # how example inputs are passed, as source: "", "inputs", "*inputs" or "name=inputs"
    declared: bool = False  # `takes` comes from an annotation, not a guess


class WrongForm(Exception):
    """The pass wanted another kind of argument. Its form has been corrected."""


def form_of(fn: Any) -> Form:
    try:
        fn = fn() if isinstance(fn, type) else fn
    except TypeError as error:
        raise UsageError(f"{fn.__name__} needs constructor arguments ({error}); pass an instance") from error
    try:
        signature = signature_of(fn)
    except (TypeError, ValueError):
        return Form(fn)
    parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    required = [p for p in parameters[1:] if p.default is p.empty and p.kind != p.VAR_POSITIONAL]
    if not parameters or len(required) > 1 or parameters[0].kind == parameters[0].KEYWORD_ONLY:
        raise UsageError(f"can't call {name_of(fn)}{signature}; bind other arguments with functools.partial. {FORMS}")
    annotation = str(parameters[0].annotation)
    kinds = {"GraphModule": "gm", "ExportedProgram": "exported", "Graph": "graph", "Module": "gm"}
    declared = next((kind for word, kind in kinds.items() if word in annotation), None)
    form = Form(fn, declared or _BY_NAME.get(parameters[0].name, "gm"), declared=declared is not None)
    wanted = required or [p for p in parameters[1:] if p.name in _INPUT_NAMES]
    if wanted:
        by_position = wanted[0] is parameters[1] and wanted[0].kind <= wanted[0].POSITIONAL_OR_KEYWORD
        spread = wanted[0].kind == wanted[0].VAR_POSITIONAL
        form.inputs = "*inputs" if spread else "inputs" if by_position else f"{wanted[0].name}=inputs"
    return form


def _correct(form: Form, argument: Any, error: AttributeError) -> None:
    """An unannotated pass shows what it wanted by the attribute that it missed."""
    missed = str(error).rpartition("has no attribute ")[2].strip("'")
    if form.declared or not str(error).startswith(f"'{type(argument).__name__}' object"):
        return
    fitting = [kind for kind, cls in _TELLS.items() if kind != form.takes and hasattr(cls, missed)]
    if fitting:
        form.takes, form.declared = fitting[0], True
        raise WrongForm from error


def _call(form: Form, argument: Any, inputs: Sequence[Any]) -> Any:
    try:
        if form.inputs == "*inputs":
            return form.fn(argument, *inputs)
        if "=" in form.inputs:
            return form.fn(argument, **{form.inputs.partition("=")[0]: inputs})
        return form.fn(argument, inputs) if form.inputs else form.fn(argument)
    except AttributeError as error:
        _correct(form, argument, error)
        raise


def adopt(target: Any, result: Any) -> Any:
    """What to go on with, given what a pass returned for a GraphModule or an ExportedProgram."""
    if isinstance(result, tuple) and len(result) == 2:
        result = result[0]
    gm = target.graph_module if isinstance(target, torch.export.ExportedProgram) else target
    if isinstance(result, torch.fx.Graph):
        gm.graph = result
    elif gm is not target and isinstance(result, torch.fx.GraphModule):
        target._graph_module = result
    elif callable(result) or isinstance(result, torch.export.ExportedProgram):
        return result
    return target


def recompiled(target: Any) -> Any:
    """Pass managers recompile after a pass, so a pass needn't."""
    holder = target.graph_module if isinstance(target, torch.export.ExportedProgram) else target
    for module in holder.modules() if isinstance(holder, torch.nn.Module) else ():
        if isinstance(module, torch.fx.GraphModule):
            module.recompile()
    return target


def unlifted(target: Any) -> Any:
    """What to call."""
    return target.module() if isinstance(target, torch.export.ExportedProgram) else target


def graph_module(target: Any) -> fx.GraphModule | None:
    """The graph in what a pass gave, if there is one to be seen. A backend may give a module's `forward`."""
    target = target.graph_module if isinstance(target, ExportedProgram) else getattr(target, "__self__", target)
    return target if isinstance(target, fx.GraphModule) else None


def apply(form: Form, target: Any, inputs: Sequence[Any]) -> tuple[Any, bool | None]:
    """Runs one pass. Gives what to go on with, and whether the pass says that it modified the graph."""
    gm = target.graph_module if isinstance(target, ExportedProgram) else target
    if form.takes == "exported" and gm is target:
        raise UsageError(f"{name_of(form.fn)} takes an ExportedProgram, so its IR must be export or core")
    result = _call(form, {"gm": gm, "graph": getattr(gm, "graph", None), "exported": target}[form.takes], inputs)
    paired = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], bool)
    value, claim = result if paired else (result, result if isinstance(result, bool) else None)
    known = value is None or isinstance(value, bool | fx.Graph | ExportedProgram | torch.nn.Module)
    if not known and not (form.inputs and callable(value)):
        raise UsageError(f"{name_of(form.fn)} returned {type(result).__name__}. {FORMS}")
    return adopt(target, result), claim
