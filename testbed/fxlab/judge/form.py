"""Reading from a pass's signature how to call it."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import Parameter
from typing import Any, get_args

from fxlab._signatures import signature_of
from fxlab.errors import UsageError, first_line
from fxlab.hosts.base import NO_HOST, Host, overridden
from fxlab.irs.ir import IR
from fxlab.naming import name_of

FORMS = (
    "A pass takes a GraphModule, Graph or ExportedProgram, and optionally example inputs; it returns the same kind, "
    "None, a bool or a PassResult. A torch.compile backend returns a callable."
)
# Where an object that isn't callable keeps its pass, as matchers and pass managers do.
_METHODS = ("call", "apply", "run", "transform")
_BY_ANNOTATION = {"GraphModule": "gm", "ExportedProgram": "exported", "Graph": "graph", "Module": "gm"}
_PROGRAM_NAME = re.compile(r"ep|exported|prog|(\w+_)?program")
_BY_NAME = {
    **dict.fromkeys(("gm", "graph_module", "module", "mod", "model"), "gm"),
    **dict.fromkeys(("graph", "g", "fx_graph"), "graph"),
}
_INPUT_NAMES = ("example_inputs", "sample_inputs", "example_args", "sample_args", "inputs")
_SETTINGS_WORDS = ("setting", "config", "cfg", "option", "opts")
_A_TUPLE = re.compile(r"(<class '|(typing\.)?Optional\[)?(typing\.)?[Tt]uple\b")
_SWITCHED_ON = {"enabled": True}  # an optional pass may do nothing unless it is built so
_OPEN_ENDED = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass
class Form:
    """How to call one pass."""

    fn: Any  # a function or an object. It is the class if no instance can be built without a program
    takes: str = "gm"  # or "graph", "exported", "nothing"
    inputs: str = ""  # how example inputs are passed, as source: "", "inputs", "*inputs" or "name=inputs"
    wants_a_tuple: bool = False  # of them, and not a list
    declared: bool = False  # `takes` comes from an annotation, not a guess
    method: str = ""  # which of the object's to call, if it isn't callable
    settings: dict[str, Callable[[], Any] | None] = field(default_factory=dict)  # arguments, each with what makes it
    cls: type | None = None  # if the user gave a class, or an instance that holds a program
    options: Mapping[str, Any] = field(default_factory=dict)  # for its constructor
    program_as: str = ""  # the constructor's parameter that takes the ExportedProgram
    host: Host = NO_HOST
    lifted: bool | None = None  # if set, it is called plainly on that kind of graph, whatever its host does
    unbuildable: str = ""  # why only its host can build it
    unset: tuple[str, ...] = ()  # the constructor's parameters that were left at None

    @property
    def manager(self) -> Callable[[Any, Any], Any] | None:
        return self.host.manage  # type: ignore[no-any-return]

    def manager_for(self, lifted: bool) -> Callable[[Any, Any], Any] | None:
        """Its host's. A pass manager repeats its passes itself."""
        is_managed = self.lifted is None and self.takes in self.host.manages and self.method != "run"
        return self.manager if is_managed and (lifted or not self.host.lifts(self.host.ir)) else None

    def lifts(self, ir: IR) -> bool:
        by_host = self.host.lifts(ir.name.removeprefix("sketch of ")) if self.lifted is None else self.lifted
        return self.needs_program or (ir.exported and by_host)

    @property
    def way(self) -> str:
        """What a verdict records of it. `called` reads that back."""
        return self.takes if self.lifted is None else f"{'' if self.lifted else 'un'}lifted {self.takes}"

    def called(self, way: str) -> "Form":
        lifting, _, takes = way.rpartition(" ")
        return replace(self, takes=takes, lifted=lifting == "lifted" if lifting else None)

    @property
    def needs_program(self) -> bool:
        return self.takes == "exported" or bool(self.program_as)


def is_lifted(forms: Sequence[Form], ir: IR) -> bool:
    """Whether the passes work on an ExportedProgram, whose weights are placeholders."""
    return any(form.lifts(ir) for form in forms)


def entry_of(fn: Any) -> str | None:
    """The name of the method that runs the pass: "" if the object itself is called, None if there is none."""
    cls = _class_in(fn) or type(fn)
    if any("__call__" in vars(base) for base in cls.__mro__):
        return ""
    return next((name for name in _METHODS if callable(getattr(cls, name, None))), None)


def _class_in(fn: Any) -> type | None:
    bare = fn.func if isinstance(fn, partial) else fn
    return bare if isinstance(bare, type) else None


def _is_required(parameter: Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind not in _OPEN_ENDED


def _constructor_parameters(cls: type) -> list[Parameter]:
    with suppress(TypeError, ValueError):
        return [p for p in signature_of(cls).parameters.values() if p.kind not in _OPEN_ENDED]
    return []


def _takes_program(parameter: Parameter) -> bool:
    return bool(re.search(r"\bExportedProgram\b", str(parameter.annotation)) or _PROGRAM_NAME.fullmatch(parameter.name))


def _settings_class(parameter: Parameter, owner: Any) -> type | None:
    """The class that the parameter is annotated with, if it can be built with no arguments."""
    annotation = parameter.annotation
    with suppress(Exception):
        if isinstance(annotation, str):
            annotation = eval(annotation, vars(inspect.getmodule(getattr(owner, "func", owner))))
        for cls in (annotation, *get_args(annotation)):
            is_plain = not isinstance(cls, type) or cls.__module__.partition(".")[0] in ("builtins", "torch", "inspect")
            if not is_plain and not get_args(cls) and not any(map(_is_required, _constructor_parameters(cls))):
                cls()
                return cls
    return None


def _held(instance: Any, parameter: Parameter) -> Any:
    return getattr(instance, parameter.name, getattr(instance, f"_{parameter.name}", parameter.default))


def _accepts(cls: type, name: str) -> bool:
    """Whether the constructor takes it, or hands its keywords on to one that does."""
    for base in cls.__mro__[:-1]:
        if "__init__" in vars(base):
            parameters = signature_of(vars(base)["__init__"]).parameters
            if name in parameters or not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
                return name in parameters
    return False


def _construction(given: Any, host: Host) -> Form:
    """The part of a form that says how the object is built."""
    try:
        return replace(_built_by_fxlab(given, {**_SWITCHED_ON, **host.arguments()}), host=host)
    except UsageError as error:
        if not (isinstance(given, type) and overridden(host, "build")):
            raise
        return Form(given, cls=given, host=host, unbuildable=str(error))


def _built_by_fxlab(given: Any, offered: Mapping[str, Any]) -> Form:
    cls = _class_in(given)
    parameters = [] if inspect.isroutine(given) else _constructor_parameters(cls or type(given))
    program_as = next((p.name for p in parameters if _takes_program(p)), "")
    if cls is None and not program_as:
        return Form(given)
    others = [p for p in parameters if p.name != program_as]
    if cls is None:  # it holds some other program, so it is built again with the same options
        cls, options = type(given), {p.name: held for p in others if (held := _held(given, p)) is not p.default}
    else:
        options = dict(zip((p.name for p in others), getattr(given, "args", ()))) if given is not cls else {}
        options |= given.keywords if given is not cls else {}
        options = {name: value for name, value in offered.items() if _accepts(cls, name)} | options
    for parameter in others:
        if _is_required(parameter) and parameter.name not in options:
            if (settings := _settings_class(parameter, cls)) is None:
                advice = "bind it with functools.partial" if program_as else "pass an instance"
                raise UsageError(f"{cls.__name__} needs constructor arguments ({parameter.name}); {advice}")
            options[parameter.name] = settings()
    unset = tuple(p.name for p in others if p.default is None and p.name not in options)
    try:
        return Form(cls if program_as else cls(**options), cls=cls, options=options, program_as=program_as, unset=unset)
    except Exception as error:
        raise UsageError(f"{cls.__name__} can't be built ({first_line(error)}); pass an instance") from error


def _parameters(form: Form) -> list[Parameter] | None:
    unbound = isinstance(form.fn, type)
    entry = getattr(form.fn, form.method or "__call__") if form.method or unbound else form.fn
    with suppress(TypeError, ValueError):
        return [p for p in signature_of(entry).parameters.values() if p.kind != p.VAR_KEYWORD][unbound:]
    return None


def _is_settings(parameter: Parameter, owner: Any) -> bool:
    named = any(word in parameter.name.lower() for word in _SETTINGS_WORDS)
    return parameter.name not in _INPUT_NAMES and (named or _settings_class(parameter, owner) is not None)


def form_of(given: Any, default: str = "gm", host: Host = NO_HOST) -> Form:
    """`default` is what it takes if neither an annotation nor its parameter's name says."""
    runs = overridden(host, "run")
    if (method := entry_of(given)) is None and not runs:
        raise UsageError(f"the subject is {name_of(given)}, which isn't callable. {FORMS}")
    form = _construction(given, host)
    if runs:
        return replace(form, takes="exported" if host.lifts(host.ir) else "gm", declared=True)
    form.method, form.takes = method or "", default
    if (parameters := _parameters(form)) is None:
        return form
    if form.program_as and not any(map(_is_required, parameters)):
        form.takes, form.declared = "nothing", True
        return form
    later = [p for p in parameters[1:] if _is_required(p)]
    form.settings = {p.name: _settings_class(p, form.fn) for p in later if _is_settings(p, form.fn)}
    form.settings |= {p.name: host.call_arguments[p.name] for p in later if p.name in host.call_arguments}
    required = [p for p in later if p.name not in form.settings]
    if not parameters or len(required) > 1 or parameters[0].kind == Parameter.KEYWORD_ONLY:
        listed = ", ".join(map(str, parameters))
        raise UsageError(f"can't call {name_of(given)}({listed}); bind other arguments with functools.partial. {FORMS}")
    annotation = str(parameters[0].annotation)
    declared = next((kind for word, kind in _BY_ANNOTATION.items() if word in annotation), None)
    named = "exported" if _PROGRAM_NAME.fullmatch(parameters[0].name) else _BY_NAME.get(parameters[0].name, default)
    form.takes, form.declared = declared or named, declared is not None
    if wanted := required or [p for p in parameters[1:] if p.name in _INPUT_NAMES]:
        by_position = wanted[0] is parameters[1] and wanted[0].kind <= Parameter.POSITIONAL_OR_KEYWORD
        spread = wanted[0].kind == Parameter.VAR_POSITIONAL
        form.inputs = "*inputs" if spread else "inputs" if by_position else f"{wanted[0].name}=inputs"
        form.wants_a_tuple = not spread and bool(_A_TUPLE.match(str(wanted[0].annotation)))
    return form
