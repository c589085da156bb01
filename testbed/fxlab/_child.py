"""Work in another process, so that nothing it does can end or stall this one."""

import ctypes
import faulthandler
import os
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

import psutil

from fxlab.errors import UsageError, portable

_SET_PARENT_DEATH_SIGNAL = 1
_POLL_SECONDS = 0.05
# Its input ends when the child's owner does, even by `kill -9`. It then ends the child and all that a pass started.
_WATCHDOG = 'read _; kill -s KILL -- "-$0" "$0"'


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


def _detach() -> None:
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


def _run(connection: Connection, serve: Callable[[Connection], object] | None = None) -> NoReturn:
    try:
        _detach()
        if serve is None:
            sys.path[:] = connection.recv()
            serve = connection.recv()
        serve(connection)
    except Exception as error:
        connection.send(portable(error))
    finally:
        os._exit(1)


class Child:
    """Runs `serve(connection)` in a fork. With `spawn` it runs in a new interpreter, and must be picklable."""

    def __init__(
        self, serve: Callable[[Connection], object], spawn: bool = False, files: Sequence[int] = (), path: Any = None
    ) -> None:
        """A spawned one keeps the descriptors `files`, and gets `path` as its import path."""
        self._connection, theirs = Pipe()
        self._closing = threading.Lock()
        self._code: int | None = None
        with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            if spawn:
                command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
                self._process = psutil.Popen(command, pass_fds=[theirs.fileno(), *files], process_group=0)
            elif pid := os.fork():
                self._process = psutil.Process(pid)
            else:
                self._connection.close()
                _run(theirs, serve)
        command, sink = ["/bin/sh", "-c", _WATCHDOG, str(self._process.pid)], subprocess.DEVNULL
        self._watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sink, stderr=sink, process_group=0)
        for message in (path or sys.path, serve) if spawn else ():
            self.send(message)

    @property
    def is_alive(self) -> bool:
        with suppress(psutil.Error):
            return self._code is None and self._process.status() != psutil.STATUS_ZOMBIE
        return False

    @property
    def size(self) -> int:
        with suppress(psutil.Error):
            return int(self._process.memory_info().rss)
        return 0

    def send(self, message: Any) -> None:
        with suppress(OSError):  # `receive` tells of its death
            self._connection.send(message)

    def receive(self, excess: Callable[[], Any] = lambda: None) -> Any:
        """Its next message, which is raised if it is an exception. If `excess` gives something first, it ends."""
        while True:
            # A process that it has started keeps the pipe open after a crash.
            was_alive = self.is_alive
            try:
                if self._connection.poll(_POLL_SECONDS):
                    message = self._connection.recv()
                    break
            except (EOFError, OSError):
                was_alive = False
            if not was_alive:
                raise Died(self.close())
            if found := excess():
                self.close()
                return found
        if isinstance(message, Exception):
            raise message
        return message

    def close(self) -> int:
        """Ends it and all that it has started, and gives its exit status. Any thread may call this."""
        with self._closing:
            if self._code is None:
                for kill in (os.killpg, os.kill):
                    with suppress(ProcessLookupError, PermissionError):
                        kill(self._process.pid, signal.SIGKILL)
                # Before the child is reaped, while no other process can have its number.
                self._watchdog.kill()
                self._watchdog.communicate()
                self._code = int(self._process.wait() or 0)
        return self._code


def _stream(produce: Callable[[], Iterable[Any]], connection: Connection) -> None:
    import torch

    torch.set_num_threads(1)  # the parent's pool of threads isn't in the copy
    for item in produce():
        connection.send([item])
    connection.send([])


def streamed(
    produce: Callable[[], Iterable[Any]], meanwhile: Callable[[], None] = lambda: None
) -> Generator[Any, None, None]:
    """What `produce` yields in a fork, as it comes. Closing this ends the fork."""
    with closing(Child(partial(_stream, produce))) as child:
        while items := child.receive(meanwhile):
            yield from items


if __name__ == "__main__":
    _run(Connection(int(sys.argv[1])))
