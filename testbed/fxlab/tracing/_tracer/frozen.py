"""Finds the Python values that the run read and left as they were, which the graph holds as constants."""

import os
import weakref
from collections import deque
from functools import partial
from types import CodeType
from typing import Any

import torch
from torch import nn

from fxlab._checked import CallCheck, Modes
from fxlab.tracing._tracer import holders, usage
from fxlab.tracing._tracer.assumptions import Assumptions, Watch, global_hooks
from fxlab.tracing._tracer.errors import GuardError
from fxlab.tracing._tracer.holders import MISSING
from fxlab.tracing._tracer.reach import Reach
from fxlab.tracing._tracer.recorder import Recorder
from fxlab.tracing._tracer.snapshot import CONTAINERS, Holding, Snapshot
from fxlab.tracing._tracer.state import State

_OTHER_MODE = "{module} was in {mode} mode when traced, and now isn't. Trace once for each mode"


def frozen_values(recorder: Recorder, snapshot: Snapshot, state: State, reach: Reach) -> tuple[CallCheck, ...]:
    """The checks that a trace makes before each call."""
    return _Finder(recorder, snapshot, state, reach).checks()


class _Finder:
    def __init__(self, recorder: Recorder, snapshot: Snapshot, state: State, reach: Reach) -> None:
        self._state = state
        self._recorder = recorder
        self._snapshot = snapshot
        self._in_modules, self._elsewhere = Watch(), Watch()
        running = recorder.locator.program_codes()
        codes = {*recorder.locator.all_codes(), *(function.__code__ for function in reach.functions)}
        self._names = set().union(*map(usage.spellings, codes))
        stored = set().union(*map(usage.stored_names, running))
        self._names -= {name for name in stored if usage.usage(name, codes).only_writes}
        self._watch_environment(running)

    def checks(self) -> tuple[CallCheck, ...]:
        recorder, attributes = self._recorder, self._recorder.attributes
        live = attributes.kept_whole()
        for place in self._snapshot.places.values():
            if id(place.anchor.holder) not in live:
                self._watch(place, self._in_modules if isinstance(place.anchor.holder, nn.Module) else self._elsewhere)
        modes = {}
        for key, module in recorder.mode_readers.items():
            if key in recorder.older or key in live:
                modes[attributes.path(module)] = module.training
                if "training" in vars(module):
                    self._in_modules.entry(vars(module), "training", f"{self._label(module)}.training")
        if recorder.called.keys() - {id(attributes.root)}:
            self._elsewhere.result(global_hooks, "the set of global forward hooks")
        if id(attributes.root) in recorder.older:  # once the model is gone, the trace mustn't keep its parts alive
            weakref.finalize(attributes.root, _clear, weakref.ref(self._in_modules))
        watches = [*filter(None, (self._in_modules, self._elsewhere)), *recorder.inherited]
        checks: list[CallCheck] = [Assumptions(*watches)] if watches else []
        return (*checks, Modes(modes, GuardError, _OTHER_MODE)) if modes else tuple(checks)

    def _label(self, holder: Any) -> str:
        attributes = self._recorder.attributes
        path = attributes.path(holder) if isinstance(holder, nn.Module) and attributes.knows(holder) else ""
        if path and not path.startswith("_"):
            return f"{type(attributes.root).__name__}.{path}"
        return holder.__name__ if isinstance(holder, type) else type(holder).__name__

    def _watch(self, place: Holding, watch: Watch) -> None:
        holder, names = place.holder, self._names
        if isinstance(holder, tuple) or not any(name is None or name in names for name in place.names):
            return
        after = place.now()
        if isinstance(holder, (dict, list, deque)):
            if (
                (place.parent or after)
                and id(holder) not in self._recorder.held
                and holders.is_untouched(place.before, after)
            ):
                label = repr(place.names[0]) if place.names[0] else f"a {type(holder).__name__}"
                watch.whole(holder, label) if isinstance(holder, dict) else watch.result(partial(list, holder), label)
            return
        kept = [
            key
            for key, old in place.before.items()
            if key in names and old is after.get(key, MISSING) is not MISSING
            if not self._state.is_read_on_each_call(place, key)
        ]
        if place.variables is not None:
            for key in kept:
                self._attribute(watch, holder, place.variables[key], f"the variable {key!r}")
            return
        label = self._label(holder)
        for key in kept:
            if key not in getattr(holder, "_buffers", ()):
                self._attribute(watch, holder, key, f"{label}.{key}")
        if type(table := getattr(holder, "__dict__", None)) is dict:
            watch.keys(table, label, names)  # a new attribute may hide the class's, or answer `hasattr`
        if isinstance(holder, nn.Module):
            self._watch_module(place, label, watch)

    def _attribute(self, watch: Watch, holder: Any, name: str, label: str) -> None:
        table = getattr(holder, "__dict__", None)
        if type(table) is dict and name in table:
            watch.entry(table, name, label)
        elif isinstance(holder, type) and hasattr(type(vars(holder)[name]), "__get__"):  # each read makes a new object
            watch.result(partial(vars(holder).get, name), label)
        else:
            watch.attribute(holder, name, label)

    def _watch_module(self, place: Holding, label: str, watch: Watch) -> None:
        recorder, names, module = self._recorder, self._names, place.holder
        is_container = isinstance(module, CONTAINERS)
        for table in (module._parameters, module._buffers, module._modules):
            for name, value in table.items():
                is_used = id(value) in recorder.first_reads or id(value) in recorder.called
                if torch.is_tensor(value) and (not is_used or place.before.get(name, value) is not value):
                    continue
                if (is_used or is_container or name in names) and (id(module), name) not in recorder.assigned:
                    watch.entry(table, name, f"{label}.{name}")
            if is_container:
                watch.keys(table, label)
        if id(module) in recorder.called:
            tables = [module._forward_pre_hooks, module._forward_hooks]
            if not module._backward_hooks and not module._backward_pre_hooks:  # or the graph looks them up itself
                tables += [module._backward_pre_hooks, module._backward_hooks]
            for hooks in tables:
                watch.whole(hooks, f"the set of hooks on {label}")

    def _watch_environment(self, codes: set[CodeType]) -> None:
        for code in codes:
            if not usage.all_names(code).isdisjoint(("environ", "getenv")):
                for name in usage.spellings(code) - usage.all_names(code):
                    self._elsewhere.result(partial(os.getenv, name), f"the environment variable {name}")


def _clear(reference: "weakref.ref[Watch]") -> None:
    if (watch := reference()) is not None:
        watch.clear()
