"""Work in a copy of this process, so that nothing it does can end or stall this one."""

import ctypes
import faulthandler
import os
import signal
import sys
import warnings
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

from fxlab.errors import UsageError, portable

_SET_PARENT_DEATH_SIGNAL = 1


def ending(code: int) -> str:
    return {-number: f"signal {number.name}" for number in signal.Signals}.get(code, f"exit status {code}")


class Died(UsageError):
    def __init__(self, code: int) -> None:
        super().__init__(f"a child process ended with {ending(code)}")
        self.code = code


def die_with(parent: int) -> None:
    """On Linux at once, even after `kill -9`."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def detach() -> None:
    """From the terminal and its signals."""
    import resource

    os.setpgid(0, 0)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    # A night of crashes would fill the disk with core files.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.disable()
    sink = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(sink, descriptor)
    sys.stdout = sys.stderr = open(sink, "w", errors="replace")  # noqa: SIM115


def _serve(produce: Callable[[], Iterable[Any]], connection: Connection, parent: int) -> NoReturn:
    try:
        import torch

        detach()
        die_with(parent)
        torch.set_num_threads(1)  # the parent's pool of threads isn't in the copy
        for item in produce():
            connection.send(item)
        connection.send(StopIteration())
    except Exception as error:
        connection.send(portable(error))
    finally:
        os._exit(1)


def streamed(produce: Callable[[], Iterable[Any]]) -> Generator[Any, None, None]:
    """What `produce` yields in a fork, as it comes. Closing this ends the fork and all that it has started."""
    import psutil

    (ours, theirs), parent = Pipe(duplex=False), os.getpid()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        if not (pid := os.fork()):
            _serve(produce, theirs, parent)
    theirs.close()
    child = psutil.Process(pid)
    try:
        with suppress(EOFError):
            while True:
                # A process that it has started keeps the pipe open after a crash.
                is_alive = child.status() != psutil.STATUS_ZOMBIE
                if ours.poll(0.05):
                    if isinstance(item := ours.recv(), StopIteration):
                        return
                    if isinstance(item, Exception):
                        raise item
                    yield item
                elif not is_alive:
                    break
    finally:
        for kill in (os.killpg, os.kill):
            with suppress(ProcessLookupError, PermissionError):
                kill(pid, signal.SIGKILL)
        ours.close()
        code = int(child.wait() or 0)
    raise Died(code)
