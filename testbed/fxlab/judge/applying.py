"""Calling a pass in its form, and the same call as source for a reproducer."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.export import ExportedProgram

from fxlab.errors import UsageError
from fxlab.hosts.base import overridden
from fxlab.irs.vendored import original_of, twin_of
from fxlab.judge.form import FORMS, Form
from fxlab.judge.outcomes import adopt, product_of, says_modified
from fxlab.naming import name_of

_OF_AN_EXPORTED_MODULE = re.compile(r"Calling (eval|train)\(\) is not supported")
_TELLS = {"gm": fx.GraphModule, "graph": fx.Graph, "exported": ExportedProgram}


class WrongForm(Exception):
    """The pass wanted another kind of argument. Its form has been corrected."""


class Unconfigured(Exception):
    """The pass lacks what only its real caller gives it, such as an optional argument of its constructor."""


class Applied(NamedTuple):
    target: Any  # what to go on with
    claim: bool | None  # whether the pass says that it modified the graph
    returned_program: bool  # it gave back an ExportedProgram


def _correct(form: Form, argument: Any, error: AttributeError) -> None:
    """An unannotated pass shows what it wanted by the attribute that it missed."""
    missed = str(error).rpartition("has no attribute ")[2].strip("'")
    unknown = [name for name, cls in form.settings.items() if cls is None]
    if unknown and str(error).startswith("'NoneType' object"):
        raise UsageError(
            f"{name_of(form.fn)} reads {missed} from its {unknown[0]}, which fxlab can't build; bind that argument "
            "with functools.partial"
        ) from error
    if form.declared or not str(error).startswith(f"'{type(argument).__name__}' object"):
        return
    fitting = [kind for kind, cls in _TELLS.items() if kind != form.takes and hasattr(cls, missed)]
    if fitting:
        form.takes, form.declared = fitting[0], True
        raise WrongForm from error


def _entry(form: Form, target: Any) -> Callable[..., Any]:
    """A pass manager builds a pass anew for each program."""
    fn, build, run = form.fn, overridden(form.host, "build"), overridden(form.host, "run")
    if form.cls and build and (built := build(form.cls, target)) is not None:
        fn = built
    elif form.unbuildable:
        raise UsageError(f"{form.unbuildable}, or have {type(form.host).__name__}.build make one")
    elif form.cls and (form.program_as or form.manager):
        fn = form.cls(**form.options, **({form.program_as: target} if form.program_as else {}))
    return partial(run, fn) if run else getattr(fn, form.method) if form.method else fn


def _call(form: Form, entry: Callable[..., Any], holder: Any, inputs: Sequence[Any]) -> Any:
    gm = holder.graph_module if isinstance(holder, ExportedProgram) else holder
    args = [] if form.takes == "nothing" else [{"gm": gm, "graph": gm.graph, "exported": holder}[form.takes]]
    kwargs: dict[str, Any] = {name: cls and cls() for name, cls in form.settings.items()}
    inputs = tuple(inputs) if form.wants_a_tuple else inputs
    if "=" in form.inputs:
        kwargs[form.inputs.partition("=")[0]] = inputs
    elif form.inputs:
        args += inputs if form.inputs == "*inputs" else [inputs]
    try:
        result = entry(*args, **kwargs)
    except AttributeError as error:
        _correct(form, args[0] if args else None, error)
        raise
    except NotImplementedError as error:
        if _OF_AN_EXPORTED_MODULE.match(str(error)):
            raise Unconfigured("an exported module, which can't change its mode") from error
        raise
    except AssertionError as error:
        if missing := [name for name in form.unset if re.search(rf"\b{name}\b.*\bNone\b", str(error))]:
            raise Unconfigured(f"without its constructor's argument {missing[0]}") from error
        raise
    product = product_of(result)
    compiles = callable(product) and (form.inputs or form.takes == "exported")
    if not (product is None or compiles or isinstance(product, fx.Graph | ExportedProgram | torch.nn.Module)):
        raise UsageError(f"{name_of(form.fn)} returned {type(result).__name__}. {FORMS}")
    return result


def apply(form: Form, target: Any, inputs: Sequence[Any]) -> Applied:
    """Runs one pass on a GraphModule or an ExportedProgram."""
    lifted = isinstance(target, ExportedProgram)
    if form.needs_program and not lifted:
        raise UsageError(f"{name_of(form.fn)} takes an ExportedProgram, so its IR must be export or core")
    target = original_of(target)
    entry, results = _entry(form, target), []

    def run(holder: Any) -> Any:
        results.append(_call(form, entry, holder, inputs))
        return results[-1]

    manager = form.manager_for(lifted)
    target = adopt(target, manager(run, target) if manager else run(target))
    first = results[0] if results else None
    return Applied(twin_of(target), says_modified(first), isinstance(product_of(first), ExportedProgram))


def _entry_source(form: Form, spell: Callable[[Any], str]) -> str:
    if form.cls:
        options = [f"{name}={spell(value)}" for name, value in form.options.items()]
        fn = f"{spell(form.cls)}({', '.join([f'{form.program_as}=gm'] * bool(form.program_as) + options)})"
        if build := overridden(form.host, "build"):
            fn = f"({spell(build)}({spell(form.cls)}, gm) or {fn})"
    else:
        fn = spell(form.fn)
    if run := overridden(form.host, "run"):
        return f"{spell(partial)}({spell(run)}, {fn})"
    return f"{fn}.{form.method}" if form.method else fn


def call_source(form: Form, spell: Callable[[Any], str], lifted: bool, holder: str = "gm") -> str:
    """The bare call. `holder` names an ExportedProgram if `lifted`, and otherwise a GraphModule."""
    gm = f"{holder}.graph_module" if lifted else holder
    argument = {"gm": gm, "graph": f"{gm}.graph", "exported": holder, "nothing": ""}[form.takes]
    settings = [f"{name}={f'{spell(cls)}()' if cls else None}" for name, cls in form.settings.items()]
    inputs = f"{form.inputs.removesuffix('inputs')}tuple(inputs)" if form.wants_a_tuple else form.inputs
    return f"{_entry_source(form, spell)}({', '.join(filter(None, [argument, inputs, *settings]))})"


def apply_source(form: Form, spell: Callable[[Any], str], lifted: bool) -> str:
    """What `apply` does, for a target named `gm`."""
    if not (manager := form.manager_for(lifted)):
        return f"{spell(adopt)}(gm, {call_source(form, spell, lifted)})"
    if form.takes == "graph" or form.inputs or form.settings:
        run = f"lambda given: {call_source(form, spell, form.takes == 'exported', 'given')}"
    else:
        run = _entry_source(form, spell)
    return f"{spell(adopt)}(gm, {spell(manager)}({run}, gm))"
