"""Intercepts what no torch mode sees. The hooks stand only while a trace runs, and pass other threads' calls on."""

import functools
import gc
import inspect
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import BackwardHook, RemovableHandle

from fxlab._checked import CheckedModule
from fxlab.tracing._tracer import _compat, backward_hooks, probes, runtime, threads
from fxlab.tracing._tracer.assumptions import Assumptions
from fxlab.tracing._tracer.attributes import join
from fxlab.tracing._tracer.branches import record_cond
from fxlab.tracing._tracer.calls import Callee, Kind, record
from fxlab.tracing._tracer.errors import TraceError
from fxlab.tracing._tracer.functions import function_attribute
from fxlab.tracing._tracer.recorder import LITERALS, Recorder, current
from fxlab.tracing._tracer.scripts import call_script
from fxlab.tracing._tracer.stand_ins import STAND_INS, leaves, plain

Original = Callable[..., Any]
Handler = Callable[..., Any]  # takes the recorder, the original function and its arguments

_MISSING = object()


def _call_module(recorder: Recorder, original: Original, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(module, nn.modules.lazy.LazyModuleMixin) and hasattr(module, "_initialize_hook"):
        raise TraceError(f"{type(module).__name__} makes its weights on its first call. Call it once before tracing")
    locator, frame = recorder.locator, sys._getframe()
    before = recorder.scope, recorder.module_stack, recorder.running_modules, locator.outer
    locator.outer = frame, locator.stack(frame)
    del frame  # it would hold itself, and so the arguments
    recorder.called[id(module)] = module
    for check in vars(module).get("_checks", ()) if isinstance(module, CheckedModule) else ():
        recorder.inherited += check.watches if isinstance(check, Assumptions) else ()
    path = recorder.attributes.path_from(recorder.running_modules, module)
    if path:
        recorder.scope = f"{recorder.scope}/{path}" if recorder.scope else path
        recorder.module_stack = {**recorder.module_stack, path: (path, type(module))}
        recorder.running_modules = {**recorder.running_modules, id(module): path}
    try:
        if _zeroes_padding(module, args, kwargs):
            with recorder.suspended(), _compat.without_function_modes():
                callee = Callee("call_module", recorder.attributes.keep_whole(module), "encoder", Kind.OPERATOR)
                return record(recorder, functools.partial(original, module), args, kwargs, callee)
        result = original(module, *args, **kwargs)
        if (module._backward_hooks or nn.modules.module._global_backward_hooks) and module._get_backward_hooks()[1]:
            backward_hooks.hook_last_operator(recorder, module, result)
        return recorder.name_after_variable(result)
    finally:
        recorder.scope, recorder.module_stack, recorder.running_modules, locator.outer = before


def _read_mode(module: nn.Module) -> bool:
    """`module.training`. A scripted module keeps its own elsewhere, and answers through `__getattr__`."""
    recorder = current.recorder
    if recorder is not None and recorder.is_running:
        recorder.mode_readers[id(module)] = module
    if "training" not in vars(module):
        raise AttributeError("training")
    return vars(module)["training"]


def _write_mode(module: nn.Module, mode: bool) -> None:
    vars(module)["training"] = mode


def _zeroes_padding(module: nn.Module, args: tuple, kwargs: dict[str, Any]) -> bool:
    """nn.TransformerEncoder's fast path gives other values at padded positions, and any torch mode turns it off."""
    return (
        type(module) is nn.TransformerEncoder
        and not module.training
        and module.use_nested_tensor
        and (args[2] if len(args) > 2 else kwargs.get("src_key_padding_mask")) is not None
    )


def _set_attribute(
    recorder: Recorder, original: Original, module: nn.Module, name: str, *args: Any, **kwargs: Any
) -> None:
    with recorder.suspended():
        old = getattr(module, name, _MISSING)
        original(module, name, *args, **kwargs)
        new = getattr(module, name, _MISSING)
        attributes = recorder.attributes
        if any(type(leaf) in STAND_INS for leaf in leaves(new)):
            recorder.holders.append((module, name))
        if new is old or not attributes.knows(module):
            return
        recorder.assigned.add((id(module), name))
        if not isinstance(new, torch.Tensor):
            if id(module) in recorder.older and not all(isinstance(value, (int, float, str)) for value in (old, new)):
                return  # `State` deals with it after the run
            if not (type(new) is type(old) and type(new) in (*LITERALS, float) and new == old):
                recorder.warn(f"The graph doesn't repeat the assignment to {name!r}, which isn't a tensor")
                if isinstance(old, (int, float, str)):
                    recorder.python_state.setdefault((id(module), name), (module, plain(old)))
            return
        if not isinstance(old, torch.Tensor):
            recorder.warn(
                f"{name!r} became a tensor in this run; the graph repeats this run, and a later one may differ"
            )
        else:
            recorder.replaced.add(recorder.node_of(old))  # later reads of the old tensor must not see the new one
            if attributes.names_of(old) > 1:
                recorder.warn(
                    f"{name!r} shared its tensor with another attribute; the graph reads both from one of them"
                )
        attributes.keep(module, name)
        table = join(attributes.path(module), "_parameters" if name in module._parameters else "_buffers")
        recorder.call(
            runtime.store, recorder.attribute(table), attributes.printable(module, name), recorder.node_of(new)
        )


def _check(recorder: Recorder, original: Original, error_type: type, cond: Any, message: Any = None) -> None:
    with recorder.suspended():
        if type(cond) in STAND_INS:
            if not cond.value:
                recorder.warn("A torch._check failed and the program went on; the graph raises GuardError if it passes")
                recorder.guard(recorder.argument(cond), cond.value, "a failed torch._check's condition", warn=False)
            else:
                error = error_type.__name__ if error_type.__module__ == "builtins" else recorder.constant(error_type)
                recorder.call(runtime.check, recorder.argument(cond), _text(message), error)
        if plain(cond) is not True:
            original(error_type, plain(cond), message)


def _text(message: Any) -> str | None:
    try:
        return None if message is None else str(message() if callable(message) else message)
    except Exception:  # a message may assume that its check failed
        return None


def _as_one_node(target: Callable[..., Any]) -> Handler:
    def handler(recorder: Recorder, original: Original, *args: Any, **kwargs: Any) -> Any:
        with recorder.suspended():
            return record(
                recorder, original, args, kwargs, Callee("call_function", target, target.__name__, Kind.OPERATOR)
            )

    return handler


def _enter_mode(name: str, fields: tuple[str, ...]) -> Handler:
    def handler(recorder: Recorder, original: Original, mode: Any, *args: Any, **kwargs: Any) -> Any:
        with recorder.suspended():
            values = recorder.argument((*args, *kwargs.values(), *(getattr(mode, field) for field in fields)))
            result = original(mode, *plain(args), **plain(kwargs))
            region = recorder.region
            if region.modes is None:
                region.modes = recorder.call(runtime.open_modes)
            recorder.open_modes.setdefault(id(mode), []).append(
                recorder.call(runtime.enter_mode, region.modes, name, *values)
            )
            return result

    return handler


def _enter_saved_tensors_hooks(recorder: Recorder, original: Original, mode: Any) -> Any:
    if type(mode).__module__ == "torch.utils.checkpoint":  # the graph keeps what a checkpoint would compute again
        return original(mode)
    return _enter_mode("saved_tensors_hooks", ("pack_hook", "unpack_hook"))(recorder, original, mode)


def _exit_mode(recorder: Recorder, original: Original, mode: Any, *error: Any) -> Any:
    with recorder.suspended():
        if blocks := recorder.open_modes.get(id(mode)):
            recorder.call(runtime.exit_mode, blocks.pop())
        return original(mode, *error)


def _unrecorded(recorder: Recorder, original: Original, *args: Any) -> Any:
    with recorder.suspended():
        return original(*args)


def _compile(recorder: Recorder, original: Original, *args: Any, **kwargs: Any) -> Any:
    with recorder.suspended():
        compiled = original(*args, **kwargs)
        recorder.cleanup.enter_context(_compat.without_compiler())  # this call may be the one that loaded dynamo
        return compiled


_SETTINGS = (torch.manual_seed, torch.get_rng_state, torch.set_rng_state, torch.set_default_dtype)
_HANDLERS: list[tuple[Any, Handler]] = [
    (nn.Module._call_impl, _call_module),
    (nn.Module.__setattr__, _set_attribute),
    (nn.Module.register_buffer, _set_attribute),
    (nn.Module._maybe_warn_non_full_backward_hook, _unrecorded),
    (BackwardHook.setup_input_hook, backward_hooks.hook_inputs),
    (BackwardHook.setup_output_hook, backward_hooks.hook_outputs),
    (RemovableHandle.remove, backward_hooks.remove_hook),
    (threading.Thread.start, threads.start_thread),
    (ThreadPoolExecutor.submit, threads.submit_task),
    (torch._check_with, _check),
    (torch.compile, _compile),
    (torch.cond, lambda recorder, original, *args, **kwargs: record_cond(recorder, *args, **kwargs)),
    (torch.no_grad.__enter__, _enter_mode("no_grad", ())),
    (torch.enable_grad.__enter__, _enter_mode("enable_grad", ())),
    (torch.inference_mode.__enter__, _enter_mode("inference_mode", ("mode",))),
    (torch.autocast.__enter__, _enter_mode("autocast", ("device", "fast_dtype", "_enabled", "_cache_enabled"))),
    (torch.set_grad_enabled.__init__, _enter_mode("set_grad_enabled", ())),  # it takes effect when made
    (torch.autograd.graph.saved_tensors_hooks.__enter__, _enter_saved_tensors_hooks),
    (torch.set_grad_enabled.__enter__, _unrecorded),
    *((mode.__exit__, _exit_mode) for mode in runtime.MODES.values()),
    *((function, _as_one_node(function)) for function in _SETTINGS),
]


def _routed(original: Original, handler: Handler) -> Callable[..., Any]:
    def route(*args: Any, **kwargs: Any) -> Any:
        recorder = current.recorder
        if recorder is None or not recorder.recording:
            return original(*args, **kwargs)
        return handler(recorder, original, *args, **kwargs)

    return route


def _trampoline(cells: int) -> types.CodeType:
    """Code that calls its `_route` default. A function accepts only code with as many closure cells as it has."""

    def without_cell(*args: Any, _route: Any, **kwargs: Any) -> Any:
        return _route(*args, **kwargs)

    def with_cell(*args: Any, _route: Any, **kwargs: Any) -> Any:
        _ = cells
        return _route(*args, **kwargs)

    return (without_cell, with_cell)[cells].__code__


def _redirection(function: Any, handler: Handler) -> list[tuple[Any, str, Any]]:
    """Swaps the function's code, not its name: `from torch import cond` and torch's own tables hold the object."""
    function = inspect.unwrap(function)
    closure = function.__closure__
    original = types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__, closure)
    original.__kwdefaults__ = function.__kwdefaults__
    return [
        (function, "__kwdefaults__", {**(function.__kwdefaults__ or {}), "_route": _routed(original, handler)}),
        (function, "__code__", _trampoline(len(closure or ()))),
    ]


_SCRIPT_TYPES = [getattr(torch._C, name) for name in ("ScriptFunction", "ScriptMethod") if hasattr(torch._C, name)]
_REPLACEMENTS = [
    *(replacement for entry in _HANDLERS for replacement in _redirection(*entry)),
    *((kind, "__call__", _routed(kind.__call__, call_script)) for kind in _SCRIPT_TYPES),
]
_OVERRIDES: list[tuple[Any, str, Any]] = [
    (type(torch.autograd.Function), "__getattribute__", function_attribute),
    (nn.Module, "training", property(_read_mode, _write_mode)),
    # These two make a tensor with every mode switched off; `nn.Parameter(x)` calls one.
    (torch.Tensor, "as_subclass", _routed(torch.Tensor.as_subclass, _as_one_node(runtime.as_subclass))),
    (torch.Tensor, "_make_subclass", _routed(torch.Tensor._make_subclass, _as_one_node(runtime.make_subclass))),
]


def _install(undo: ExitStack) -> None:
    # A growing graph sets off full garbage collections that find nothing. Young objects are still collected.
    thresholds = gc.get_threshold()
    undo.callback(gc.set_threshold, *thresholds)
    gc.set_threshold(*thresholds[:2], 1_000_000)
    for owner, name, value in _REPLACEMENTS:
        undo.callback(setattr, owner, name, vars(owner)[name] if isinstance(owner, type) else getattr(owner, name))
        setattr(owner, name, value)
    for owner, name, value in _OVERRIDES:
        setattr(owner, name, staticmethod(value) if name == "_make_subclass" else value)
        undo.callback(delattr, owner, name)  # uncovers the base class's own


class _Installation:
    """Counts the traces running in all threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._undo = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        try:
            with self._lock:
                self._users += 1
                if self._users == 1:
                    _install(self._undo)
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._undo.close()

    def add_probes(self, functions: Iterable[types.FunctionType]) -> None:
        with self._lock:
            for function in functions:
                if (code := probes.probed_code(function)) is not function.__code__:
                    self._undo.callback(setattr, function, "__code__", function.__code__)
                    function.__code__ = code


installed = _Installation()
