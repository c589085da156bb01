"""The private parts of torch that the tracker reads, and the two that it wraps while it is active."""

import functools
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Protocol

import torch
import torch.utils.checkpoint

next_node_number: Callable[[], int] = torch.autograd._get_sequence_nr
running_node: Callable[[], Any] = torch._C._current_autograd_node
running_backward: Callable[[], int] = torch._C._current_graph_task_id
NO_BACKWARD = -1


class Observer(Protocol):
    """Told of the two events for which torch has no hook."""

    def around_backward(self, roots: Sequence[Any], create_graph: bool) -> AbstractContextManager[None]: ...

    def wrap_recomputation(self, recompute: Callable[..., Any]) -> Callable[..., Any]: ...


def _observed_backward(original: Callable[..., Any]) -> Callable[..., Any]:
    def run_backward(roots: Any, gradients: Any, retain: bool, create_graph: bool, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as stack:
            for observer in tuple(_observers):
                stack.enter_context(observer.around_backward(roots, create_graph))
            return original(roots, gradients, retain, create_graph, *args, **kwargs)

    return run_backward


def _observed_checkpoint(original: Callable[..., None]) -> Callable[..., None]:
    def initialise(frame: Any, *args: Any, **kwargs: Any) -> None:
        original(frame, *args, **kwargs)
        for observer in tuple(_observers):
            frame.recompute_fn = observer.wrap_recomputation(frame.recompute_fn)

    return initialise


_TARGETS: tuple[tuple[Any, str, Callable[..., Any]], ...] = (
    (torch.autograd, "_engine_run_backward", _observed_backward),
    (torch.utils.checkpoint._CheckpointFrame, "__init__", _observed_checkpoint),
)

# One set of wrappers serves every tracker, so trackers may leave in any order.
_observers: list[Observer] = []
_wrappers: dict[str, Any] = {}
_lock = threading.Lock()


def attach(observer: Observer) -> None:
    with _lock:
        _observers.append(observer)
        for owner, name, wrap in _TARGETS:
            if name not in _wrappers:
                original = getattr(owner, name)
                _wrappers[name] = functools.wraps(original)(wrap(original))
                setattr(owner, name, _wrappers[name])


def detach(observer: Observer) -> None:
    with _lock:
        _observers.remove(observer)
        if _observers:
            return
        for owner, name, _ in _TARGETS:
            # If someone has wrapped ours in turn, it stays under theirs, idle, and serves the next tracker.
            if getattr(owner, name) is _wrappers[name]:
                setattr(owner, name, _wrappers.pop(name).__wrapped__)
