"""Running code that may kill its process: kernels that don't check their arguments."""

import faulthandler
import os
import pickle
import resource
import signal
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NoReturn

import torch

_PATIENCE = 30  # seconds without a result, after which the code is taken to hang


def _serve(produce: Callable[[], Iterable[Any]], descriptor: int) -> NoReturn:
    status = 1
    try:
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        torch.set_num_threads(1)  # the parent's pool of threads isn't in the copy
        warnings.simplefilter("ignore")
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_PATIENCE)
        with os.fdopen(descriptor, "wb") as pipe:
            for item in produce():
                pipe.write(pickle.dumps(item))
                pipe.flush()
                signal.alarm(_PATIENCE)
        status = 0
    finally:
        os._exit(status)


def isolated(produce: Callable[[], Iterable[Any]]) -> tuple[list[Any], bool]:
    """What `produce` yields in a copy of this process, and whether it got to the end.

    It is a fork because a new interpreter wouldn't know the operators that this one has registered.
    """
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        _serve(produce, writing)
    os.close(writing)
    items = []
    try:
        with os.fdopen(reading, "rb") as pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                items.append(pickle.load(pipe))
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        status = os.waitpid(child, 0)[1]
    return items, status == 0
