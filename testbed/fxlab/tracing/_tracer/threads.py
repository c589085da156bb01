"""Notices when a thread that the program starts, or gives a task to, works on the program's tensors."""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

from torch.overrides import TorchFunctionMode

from fxlab.tracing._tracer.recorder import Recorder
from fxlab.tracing._tracer.stand_ins import leaves

_REFUSAL = (
    "A thread that got its work from this line used the program's tensors, and the graph can't repeat that. "
    "Do the work in the calling thread, or hand it over inside paused() if the result doesn't depend on it"
)


class _Watching(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = weakref.ref(recorder)  # the thread may outlive the trace
        self._line = recorder.locator.line()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recorder = self._recorder()
        if recorder is not None and any(
            recorder.source_of(value) is not None or recorder.attributes.names_of(value)
            for value in leaves((args, kwargs))
        ):
            recorder.refusals.append((self._line, _REFUSAL))
        return function(*args, **(kwargs or {}))

    def run(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self:
            return task(*args, **kwargs)


def start_thread(recorder: Recorder, original: Callable[..., Any], thread: threading.Thread) -> None:
    thread.run = functools.partial(_Watching(recorder).run, thread.run)  # type: ignore[method-assign]
    original(thread)


def submit_task(recorder: Recorder, original: Callable[..., Any], pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    watching = _Watching(recorder)
    with recorder.suspended():  # the pool's threads run others' tasks too
        return original(pool, watching.run, *args, **kwargs)
