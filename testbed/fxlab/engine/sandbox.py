"""Runs trials in a child process, so that a crash, a hang or a leak costs one program and not the run."""

import ctypes
import os
import signal
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

import psutil

from fxlab.engine.context import Request
from fxlab.engine.job import Job
from fxlab.engine.outcome import FAILED, Outcome
from fxlab.engine.plan import plans
from fxlab.engine.trial import run_trial
from fxlab.errors import UsageError
from fxlab.oracles.mismatch import Mismatch

# Torch keeps something from every capture, so a child that has grown this much is replaced.
_RECYCLE_BYTES = 250 << 20
_POLL_SECONDS = 0.05
_SET_PARENT_DEATH_SIGNAL = 1


def follow_parent() -> None:
    """Leaves Ctrl-C to the parent, and on Linux dies with it even after `kill -9`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def _serve(connection: Connection, job: Job | None = None) -> None:
    follow_parent()
    # Its own group, so that what a pass starts can be ended with it.
    os.setpgid(0, 0)
    with open(os.devnull, "r+") as sink:
        for descriptor in (0, 1, 2):
            os.dup2(sink.fileno(), descriptor)
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if job is None:
        sys.path[:] = connection.recv()
        job = connection.recv()
    plans(job)
    connection.send(None)
    while True:
        request = connection.recv()
        try:
            connection.send(run_trial(plans(job)[request.subject], request))
        except UsageError as error:
            connection.send(UsageError(str(error)))
        except Exception:
            connection.send(RuntimeError(f"fxlab failed on\n{request.program!r}\n{traceback.format_exc()}"))


class Sandbox:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.child: Any = None

    def _start(self) -> None:
        self.connection, theirs = Pipe()
        if self.job.isolation == "spawn":
            command = [sys.executable, "-m", __name__, str(theirs.fileno())]
            self.child = psutil.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL)
            self.connection.send(sys.path)
            self.connection.send(self.job)
        elif pid := os.fork():
            self.child = psutil.Process(pid)
        else:
            try:
                self.connection.close()
                _serve(theirs, self.job)
            finally:
                os._exit(0)
        theirs.close()
        try:
            self.connection.recv()
        except (EOFError, OSError):
            raise UsageError(f"a worker process died while loading the subjects ({self._ending()})") from None
        self.first_size = self._size()

    def _size(self) -> int:
        with suppress(psutil.Error):
            return int(self.child.memory_info().rss)
        return 0

    def _ending(self) -> str:
        code = self.close()
        return f"signal {signal.Signals(-code).name}" if code < 0 else f"exit status {code}"

    def close(self) -> int:
        child, self.child = self.child, None
        if child is None:
            return 0
        for kill in (os.killpg, os.kill):
            with suppress(ProcessLookupError, PermissionError):
                kill(child.pid, signal.SIGKILL)
        self.connection.close()
        return int(child.wait() or 0)

    def _failure(self, kind: str, message: str, origin: str = "") -> Outcome:
        self.close()
        return Outcome(FAILED, fired=True, mismatch=Mismatch(kind, message, origin=origin or kind))

    def run(self, request: Request, timeout: float | None = None) -> Outcome:
        if self.job.isolation == "none":
            return run_trial(plans(self.job)[request.subject], request)
        if self.child is None:
            self._start()
        limit, timeout = self._size() + (self.job.memory << 20), timeout or self.job.timeout
        deadline = time.monotonic() + timeout
        try:
            self.connection.send(request)
            while not self.connection.poll(_POLL_SECONDS):
                if self._size() > limit:
                    return self._failure("memory", f"the pass or its graph takes more than {self.job.memory} MB")
                if time.monotonic() > deadline:
                    return self._failure("hang", f"the pass or its graph is still running after {timeout:g} s")
            reply = self.connection.recv()
        except (EOFError, OSError):
            ending = self._ending()
            return self._failure("crash", f"the process dies with {ending}", ending)
        if isinstance(reply, Exception):
            raise reply
        if reply.poisoned or self._size() > self.first_size + _RECYCLE_BYTES:
            self.close()
        return reply


if __name__ == "__main__":
    with suppress(EOFError):
        _serve(Connection(int(sys.argv[1])))
