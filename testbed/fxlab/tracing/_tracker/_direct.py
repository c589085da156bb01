"""Sees `module.forward(x)`, which runs no hook, by wrapping `forward`. That slows calls, so it waits for a need."""

import dis
import functools
import threading
from collections.abc import Callable, Iterator
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

from torch import nn
from torch.compiler import is_dynamo_compiling

Listener = Callable[[nn.Module, tuple[Any, ...], Callable[[], Any]], Any]  # makes the call that it is given

_listeners: list[Listener] = []
_wrappers: dict[type, Any] = {}
_lock = threading.Lock()


@functools.lru_cache(maxsize=1024)
def calls_forward(code: CodeType) -> bool:
    """Whether the code reads the `forward` of anything but `super()`."""
    if any(calls_forward(each) for each in code.co_consts if isinstance(each, CodeType)):
        return True
    return "forward" in code.co_names and any(
        each.argval == "forward" and each.opname in ("LOAD_ATTR", "LOAD_METHOD") and before.opname != "CALL"
        for before, each in pairwise(dis.get_instructions(code))
    )


@functools.lru_cache(maxsize=1024)
def methods_call_forward(kind: type) -> bool:
    members = (
        each for base in kind.__mro__ if not base.__module__.startswith("torch.") for each in vars(base).values()
    )
    return any(calls_forward(each.__code__) for each in members if type(each) is FunctionType)


def _subclasses(kind: type) -> Iterator[type]:
    children: list[type] = type.__subclasses__(kind)
    for each in children:
        yield each
        yield from _subclasses(each)


def _wrapped(original: FunctionType) -> Callable[..., Any]:
    @functools.wraps(original)
    def forward(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            return original(module, *args, **kwargs)
        call = functools.partial(original, module, *args, **kwargs)
        for listener in _listeners:
            call = functools.partial(listener, module, args, call)
        return call()

    return forward


def listen(listener: Listener) -> None:
    with _lock:
        if listener not in _listeners:
            _listeners.append(listener)
        for kind in _subclasses(nn.Module):
            if kind not in _wrappers and type(original := vars(kind).get("forward")) is FunctionType:
                kind.forward = _wrappers[kind] = _wrapped(original)  # type: ignore[attr-defined]


def stop_listening(listener: Listener) -> None:
    with _lock:
        if listener in _listeners:
            _listeners.remove(listener)
        while _wrappers and not _listeners:
            kind, wrapper = _wrappers.popitem()
            if vars(kind).get("forward") is wrapper:
                kind.forward = wrapper.__wrapped__  # type: ignore[attr-defined, union-attr]
