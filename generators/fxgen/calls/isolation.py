"""Running code that may kill its process: kernels that don't check their arguments.

It runs in a fork, because a new interpreter wouldn't know the operators that this one has registered.
"""

import faulthandler
import gc
import os
import resource
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

_PATIENCE = 30  # seconds without a result, after which the code is taken to hang
_MOST_DESCRIPTORS = 4096


def _detach(kept: int) -> None:
    gc.freeze()
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for stream in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    # Whoever waits for the parent to close a pipe must not wait for this process too.
    os.closerange(3, kept)
    os.closerange(kept + 1, _MOST_DESCRIPTORS)
    for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)  # the parent's pool of threads isn't in the copy
    # The fused path of attention layers gives an empty input back unchecked, whatever its width or dtype.
    torch.backends.mha.set_fastpath_enabled(False)
    # The caller may be in the middle of a capture.
    torch.set_default_dtype(torch.float32)
    torch.set_autocast_enabled("cpu", False)
    while torch._C._len_torch_function_stack():
        torch._C._pop_torch_function_stack()


class _Fork:
    def __init__(self, serve: Callable[[Connection], None]) -> None:
        self.connection, theirs = Pipe()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self.pid = os.fork()
        if not self.pid:
            try:
                _detach(theirs.fileno())
                with _disable_current_modes(), torch.inference_mode(False), torch.enable_grad():
                    serve(theirs)
            finally:
                os._exit(0)
        theirs.close()

    def close(self) -> None:
        self.connection.close()
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)


def isolated(produce: Callable[[], Iterable[Any]]) -> tuple[list[Any], bool]:
    """What `produce` yields in a copy of this process, and whether it got to the end."""

    def serve(connection: Connection) -> None:
        signal.alarm(_PATIENCE)
        for item in produce():
            connection.send([item])
            signal.alarm(_PATIENCE)
        connection.send([])

    items = []
    with closing(_Fork(serve)) as fork, suppress(EOFError):
        while more := fork.connection.recv():
            items += more
        return items, True
    return items, False


class Worker:
    """Calls a function in a copy of this process, which serves until it crashes or is ended."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._forget()
        os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._fork: _Fork | None = None
        self._lock = threading.RLock()

    def _serve(self, connection: Connection) -> None:
        while True:
            request = connection.recv()
            signal.alarm(_PATIENCE)
            connection.send(self._function(request))
            signal.alarm(0)

    def end(self) -> None:
        with self._lock:
            if fork := self._fork:
                self._fork = None
                fork.close()

    def __call__(self, request: Any) -> Any:
        """None if the call crashes or hangs."""
        with self._lock:
            is_new, start = self._fork is None, time.perf_counter()
            try:
                self._fork = fork = self._fork or _Fork(self._serve)
                fork.connection.send(request)
                return fork.connection.recv()
            except BaseException as error:
                self.end()
                if not isinstance(error, EOFError | ConnectionError):
                    raise
            # An earlier call may have damaged the heap.
            return None if is_new or time.perf_counter() - start >= _PATIENCE else self(request)
