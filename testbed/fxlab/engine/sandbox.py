"""Runs trials in a child process, so that a crash, a hang or a leak costs one program and not the run."""

import gc
import importlib
import os
import signal
import subprocess
import sys
import time
import traceback
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

import psutil
import torch

from fxlab.capture.routes import capture
from fxlab.engine.context import Request, quiet
from fxlab.engine.job import Job
from fxlab.engine.outcome import FAILED, Outcome
from fxlab.engine.plan import plans
from fxlab.engine.real_models import real_models
from fxlab.engine.trial import run_trial
from fxlab.errors import UsageError, first_line
from fxlab.oracles.mismatch import Mismatch

# Torch keeps something from every capture, so a child that has grown this much is replaced.
_RECYCLE_BYTES = 250 << 20
_POLL_SECONDS = 0.05
_START_SECONDS = 600.0
# Its input ends when the sandbox's owner does, even by `kill -9`. It then ends the child and all that a pass started.
_WATCHDOG = 'read _; kill -s KILL -- "-$0" "$0"'

abandoned: set[str] = set()  # the tokens of jobs whose results nobody is waiting for


class Abandoned(UsageError):
    pass


def warm_up(job: Job) -> None:
    """A first export takes seconds. Done here, it is shared by forked children and counts against no time limit."""
    # A child hangs if its parent has ever run an operator on several threads.
    torch.set_num_threads(1)
    importlib.import_module("torch._dynamo")  # the first dispatch mode would load it
    if any(ir != "fx" for plan in plans(job) for ir in plan.irs):
        with quiet(), warnings.catch_warnings(action="ignore"):
            capture(real_models()["convolution and batch norm"], "export", "cpu")
    gc.collect()
    gc.freeze()


def _detach() -> None:
    import resource

    os.setpgid(0, 0)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    # A night of crashes would fill the disk with core files.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sink = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(sink, descriptor)
    sys.stdout = sys.stderr = open(sink, "w", errors="replace")  # noqa: SIM115


def _portable(error: Exception) -> Exception:
    """The error, in a form that is sure to survive pickling."""
    if isinstance(error, UsageError):
        return UsageError(str(error))
    portable = RuntimeError(first_line(error))
    portable.add_note(traceback.format_exc())
    return portable


def _serve(connection: Connection, job: Job | None = None) -> NoReturn:
    try:
        _detach()
        if job is None:
            sys.path[:] = connection.recv()
            warm_up(job := connection.recv())
        plans(job)
        connection.send(None)
        while True:
            request = connection.recv()
            connection.send(run_trial(plans(job)[request.subject], request))
    except Exception as error:
        connection.send(_portable(error))
    finally:
        os._exit(1)


class Sandbox:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.child: Any = None
        self.watchdog: subprocess.Popen[bytes] | None = None

    def _launch(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            if self.job.isolation == "spawn":
                command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
                self.child = psutil.Popen(command, pass_fds=[theirs.fileno()], process_group=0)
            elif pid := os.fork():
                self.child = psutil.Process(pid)
            else:
                self.connection.close()
                _serve(theirs, self.job)
        command = ["/bin/sh", "-c", _WATCHDOG, str(self.child.pid)]
        sink = subprocess.DEVNULL
        self.watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sink, stderr=sink, process_group=0)

    def _start(self) -> None:
        self.close()
        self._launch()
        try:
            if self.job.isolation == "spawn":
                self.connection.send(sys.path)
                self.connection.send(self.job)
            if self._wait(_START_SECONDS, float("inf")):
                raise UsageError(f"a worker process is still loading the subjects after {_START_SECONDS:g} s")
            error = self.connection.recv()
        except (EOFError, OSError):
            raise UsageError(f"a worker process died while loading the subjects ({self._ending()})") from None
        if error is not None:
            raise error
        self.first_size = self._size()

    def _size(self) -> int:
        with suppress(psutil.Error):
            return int(self.child.memory_info().rss)
        return 0

    def _is_alive(self) -> bool:
        with suppress(psutil.Error):
            return self.child is not None and self.child.status() != psutil.STATUS_ZOMBIE
        return False

    def _wait(self, seconds: float, size: float) -> str | None:
        """Waits for a reply. Gives the kind of limit that the child passes first, if it does."""
        deadline = time.monotonic() + seconds
        while self.job.token not in abandoned:
            alive = self._is_alive()
            if self.connection.poll(_POLL_SECONDS):
                return None
            # A process that the pass forked keeps the pipe open after a crash.
            if not alive:
                raise EOFError
            if self._size() > size:
                return "memory"
            if time.monotonic() > deadline:
                return "hang"
        raise Abandoned("the run has stopped")

    def _ending(self) -> str:
        code = self.close()
        names = {-number: f"signal {number.name}" for number in signal.Signals}
        return names.get(code, f"exit status {code}")

    def close(self) -> int:
        """Ends the child and gives its exit status. The next trial starts another."""
        child, watchdog = self.child, self.watchdog
        self.child = self.watchdog = None
        if child is None:
            return 0
        for kill in (os.killpg, os.kill):
            with suppress(ProcessLookupError, PermissionError):
                kill(child.pid, signal.SIGKILL)
        # Before the child is reaped, while no other process can have its number.
        if watchdog is not None:
            watchdog.kill()
            watchdog.communicate()
        self.connection.close()
        return int(child.wait() or 0)

    def _failure(self, kind: str, message: str, origin: str = "") -> Outcome:
        self.close()
        return Outcome(FAILED, fired=True, mismatch=Mismatch(kind, message, origin=origin or kind))

    def _exchange(self, request: Request, timeout: float) -> Outcome:
        if not self._is_alive():
            self._start()
        size = self._size() + (self.job.memory << 20)
        try:
            self.connection.send(request)
            if kind := self._wait(timeout, size):
                excess = {"memory": f"takes more than {self.job.memory} MB", "hang": f"still runs after {timeout:g} s"}
                return self._failure(kind, f"the pass or its graph {excess[kind]}")
            reply = self.connection.recv()
        except (EOFError, OSError):
            ending = self._ending()
            return self._failure("crash", f"the process dies with {ending}", ending)
        if isinstance(reply, Exception):
            raise reply
        if reply.poisoned or self._size() > self.first_size + _RECYCLE_BYTES:
            self.close()
        return reply

    def run(self, request: Request, timeout: float | None = None) -> Outcome:
        if self.job.isolation == "none":
            return run_trial(plans(self.job)[request.subject], request)
        try:
            return self._exchange(request, timeout or self.job.timeout)
        except BaseException:
            self.close()
            raise


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
