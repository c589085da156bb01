"""What the watched passes are given while the tests run. Recording only reads, and never raises."""

import copy
import inspect
import threading
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._subclasses.fake_tensor import is_fake
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from fxgen.toolkit import Outline, outline_of
from fxlab.errors import first_line
from fxlab.irs.table import as_ir
from fxlab.judge.outcomes import product_of
from fxlab.oracles.exceptions import from_exception
from fxlab.oracles.mismatch import Symptom
from fxlab.oracles.observation import copied_inputs
from fxlab.watching import configuration
from fxlab.watching.dialects import ir_of
from fxlab.watching.hooks import Hooks
from fxlab.watching.targets import Target

MOST_GRAPHS = 200  # that are kept for one pass
_GRAPHS = (fx.GraphModule, fx.Graph, ExportedProgram)
_RAISED = "the pass raised on it in its test"


class GivenGraph(NamedTuple):
    """One graph, and the pass as it was given it."""

    outline: Outline | str  # or why it has none, and then the graph as text
    copy: Any  # as `around` takes it, or None
    ir: str
    test: str
    instance: Any  # a copy, or None for a function
    settings: dict[str, str]  # the instance's attributes
    options: dict[str, Any]  # the call's other arguments


@dataclass
class Sightings:
    """What one pass was given."""

    target: Target
    calls: int = 0
    given: dict[str, GivenGraph] = field(default_factory=dict)
    rewritten: set[str] = field(default_factory=set)  # the keys of those whose operators the pass changed
    lost: Counter[str] = field(default_factory=Counter)  # graphs that couldn't be kept, by reason
    state: set[str] = field(default_factory=set)  # the attributes that the pass itself changes
    refusals: set[str] = field(default_factory=set)  # where it raised in a test, which may have expected that


def _options(fn: FunctionType, args: Sequence[Any], kwargs: dict[str, Any], skipped: int) -> dict[str, Any]:
    """The arguments by name, without the first few and without those that have their defaults."""
    signature, options = inspect.signature(fn), dict[str, Any]()
    for name, value in list(signature.bind(*args, **kwargs).arguments.items())[skipped:]:
        parameter = signature.parameters[name]
        if parameter.kind is parameter.VAR_KEYWORD:
            options |= value
        elif parameter.kind is parameter.VAR_POSITIONAL:
            options |= {f"{name}{position}": item for position, item in enumerate(value)}
        elif value is not parameter.default:
            options[name] = value
    return options


def _program_around(graph: Any, holders: Sequence[Any]) -> ExportedProgram | None:
    """The program that says which of a bare graph's placeholders are weights."""
    names = {node.name for node in getattr(graph, "graph", graph).find_nodes(op="placeholder")}
    programs = (item for item in holders if isinstance(item, ExportedProgram))
    return next(
        (item for item in programs if names == {spec.arg.name for spec in item.graph_signature.input_specs}), None
    )


def _is_inputs(value: Any) -> bool:
    return isinstance(value, tuple | list) and any(isinstance(item, torch.Tensor) for item in value)


def _copy_of(graph: Any, inputs: Any, program: ExportedProgram | None) -> Any:
    """It shares the weights, of which a suite's graphs may have a great many."""
    if program is not None and program.graph_module is graph:
        graph = program
    if isinstance(graph, fx.Graph):
        graph = graph.owning_module if graph.owning_module and graph.owning_module.graph is graph else None
    if graph is None or as_ir(ir_of(graph)).hosted:  # a compiler makes its own graphs
        return None
    with suppress(Exception):
        is_program = isinstance(graph, ExportedProgram)
        weights = [*graph.parameters(), *graph.buffers(), *(graph.constants.values() if is_program else ())]
        copied = copy.deepcopy(graph, {id(weight): weight for weight in weights})
        is_real = inputs and not is_program and not any(map(is_fake, inputs))
        return (copied, copied_inputs(inputs)) if is_real else copied
    return None


def _given(instance: Any, options: dict[str, Any], test: str) -> GivenGraph:
    held = list(getattr(instance, "__dict__", {}).values())
    name = next((name for name, value in options.items() if isinstance(value, _GRAPHS)), None)
    graph = options.pop(name) if name else next((item for item in held if isinstance(item, ExportedProgram)), None)
    if graph is None:
        raise ValueError("the pass was given no graph")
    inputs = next((options.pop(name) for name, value in list(options.items()) if _is_inputs(value)), None)
    if any(isinstance(item, configuration.OF_ONE_GRAPH) for item in pytree.tree_leaves(options)):
        raise ValueError("another argument of the pass belongs to that one graph")
    program = _program_around(graph, held)
    as_given = _copy_of(graph, inputs, program)
    outline: Outline | str
    try:
        outline = outline_of(graph, inputs, program)
    except Exception as error:
        if as_given is None:
            raise
        outline = f"{str(error) or first_line(error)}\n{getattr(graph, 'graph', graph)}"
    copied = None if instance is None else configuration.frozen_instance(instance)
    settings = configuration.attributes(instance)
    return GivenGraph(outline, as_given, ir_of(graph), test, copied, settings, configuration.frozen(options))


def _operators(*candidates: Any) -> list[Any]:
    """Those of the first graph among the candidates."""
    graph: Any = next((getattr(item, "graph", item) for item in candidates if isinstance(item, _GRAPHS)), None)
    return [node.target for node in graph.nodes if node.op.startswith("call")] if graph else []


class GraphRecorder:
    def __init__(self, targets: Sequence[Target]) -> None:
        self.records = list({id(target.owner): Sightings(target) for target in targets}.values())
        self.test = ""
        self.hooks = Hooks()
        self._running: set[tuple[int, Target]] = set()  # by thread
        by_entry = defaultdict(list)
        for record in self.records:
            for entry in record.target.entries:
                by_entry[entry].append(record)
        for entry, records in by_entry.items():
            self.hooks.add(entry, partial(self._on_call, records))

    def _note(self, record: Sightings, fn: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> str | None:
        """Gives the key under which the graph was kept, if it is new."""
        record.calls += 1
        is_method = not record.target.is_function
        try:
            with warnings.catch_warnings(action="ignore"):
                given = _given(args[0] if is_method else None, _options(fn, args, kwargs, is_method), self.test)
                graph = given.outline if isinstance(given.outline, str) else given.outline.key
                key = f"{graph}{given.settings}{configuration.described(given.options)}"
        except Exception as error:
            record.lost[str(error).partition("\n")[0] or first_line(error)] += 1
            return None
        if key in record.given:
            return None
        if len(record.given) >= MOST_GRAPHS:
            record.lost[f"only {MOST_GRAPHS} graphs are kept for a pass"] += 1
            return None
        record.given[key] = given
        return key

    def _on_call(
        self, records: list[Sightings], fn: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        __tracebackhide__ = True
        record = next((each for each in records if each.target.is_function or each.target.runs_on(args[0])), None)
        # Only the outermost call counts: `__call__` calls `call`, and that calls itself on subgraphs.
        if record is None or (running := (threading.get_ident(), record.target)) in self._running:
            return fn(*args, **kwargs)
        self._running.add(running)
        key = self._note(record, fn, args, kwargs)
        before = _operators(*args, *kwargs.values()) if key else []
        try:
            result = fn(*args, **kwargs)
        except Exception as error:
            with suppress(Exception):
                record.refusals.add(from_exception("exception", Symptom.SUBJECT_RAISES, "", error).origin)
            if key:
                del record.given[key]
                record.lost[_RAISED] += 1
            raise
        else:
            with suppress(Exception):
                if key and _operators(product_of(result), *args, *kwargs.values()) != before:
                    record.rewritten.add(key)
            return result
        finally:
            self._running.discard(running)
            if (given := record.given.get(key or "")) and given.instance is not None:
                with suppress(Exception):
                    now = configuration.attributes(args[0])
                    record.state |= {name for name, text in now.items() if given.settings.get(name) != text}
