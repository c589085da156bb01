"""Runs trials in a child process, so that a crash, a hang or a leak costs one program and not the run."""

import gc
import importlib
import os
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

import psutil
import torch

from fxlab import timing
from fxlab._child import detach, ending
from fxlab.campaign import limits, meter
from fxlab.campaign.job import Job
from fxlab.campaign.plans import plans
from fxlab.errors import UsageError, portable
from fxlab.irs.export import EXPORT
from fxlab.judge import devices
from fxlab.judge.case import Case
from fxlab.judge.trial import quiet
from fxlab.judge.verdict import Verdict
from fxlab.search.fixed_programs import real_models

# Torch keeps something from every capture, so a child that has grown this much is replaced.
_RECYCLE_BYTES = 250 << 20
_POLL_SECONDS = 0.05
_START_SECONDS = 600.0
_HANG_WHILE_SHRINKING = 2.0  # seconds; the result is confirmed with the full limit
# What a whole trial may take, of which the subject's limits cover only the subject's part.
_TRIAL_FACTOR, _TRIAL_SECONDS, _TRIAL_MEGABYTES = 2, 30, 2048
# Its input ends when the sandbox's owner does, even by `kill -9`. It then ends the child and all that a pass started.
_WATCHDOG = 'read _; kill -s KILL -- "-$0" "$0"'


def warm_up(job: Job) -> None:
    """A first export takes seconds. Done here, it is shared by forked children and counts against no limit."""
    devices.keep_forkable(device := job.options.device)
    # A child hangs if its parent has ever run an operator on several threads.
    torch.set_num_threads(1)
    importlib.import_module("torch._dynamo")  # the first dispatch mode would load it
    # Otherwise each child that follows a crash would load them again.
    for name in (name for plan in plans(job) if not plan.skipped for name in plan.subject.slow_imports):
        with quiet(), warnings.catch_warnings(action="ignore"), suppress(Exception):  # the first trial reports it
            importlib.import_module(name)
    captures = any(not ir.is_cheap for plan in plans(job) for ir in plan.irs)
    if device != "cpu":  # only a spawned child gets here
        with devices.comparable(device):
            devices.load_gpu_libraries(device)
    if captures:
        with quiet(), warnings.catch_warnings(action="ignore"):
            EXPORT.capture(real_models()["convolution and batch norm"], device)
    gc.collect()
    gc.freeze()


def _serve(connection: Connection, meter_file: int, job: Job | None = None) -> NoReturn:
    try:
        detach()
        if job is None:
            sys.path[:] = connection.recv()
            warm_up(job := connection.recv())
        plans(job)
        timing.listeners.append((gauge := meter.Meter(meter_file)).set_working)
        connection.send(None)
        while True:
            subject, ir, case = connection.recv()
            plan, gauge.spent = plans(job)[subject], 0
            connection.send(plan.subject.judge(replace(case, ir=plan.ir_named(ir))))
    except Exception as error:
        connection.send(portable(error))
    finally:
        os._exit(1)


class Sandbox:
    def __init__(self, job: Job) -> None:
        self.job = job
        # A fork can't use a GPU that its parent has found, and dynamo uses any that there is.
        self.spawns = job.isolation == "spawn" or torch.cuda.is_available()
        self.child: Any = None
        self.watchdog: subprocess.Popen[bytes] | None = None

    def _launch(self) -> None:
        self.connection, theirs = Pipe()
        with theirs, meter.new_file() as file:
            self.meter = meter.Meter(file.fileno())
            if self.spawns:
                shared = [theirs.fileno(), file.fileno()]
                command = [sys.executable, "-P", "-m", __name__, *map(str, shared)]
                self.child = psutil.Popen(command, pass_fds=shared, process_group=0)
            elif pid := os.fork():
                self.child = psutil.Process(pid)
            else:
                self.connection.close()
                _serve(theirs, file.fileno(), self.job)
        command = ["/bin/sh", "-c", _WATCHDOG, str(self.child.pid)]
        sink = subprocess.DEVNULL
        self.watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sink, stderr=sink, process_group=0)

    def _start(self) -> None:
        self.close()
        self._launch()
        try:
            if self.spawns:
                self.connection.send(sys.path)
                self.connection.send(self.job)
            deadline = time.monotonic() + _START_SECONDS
            if self._wait(lambda: time.monotonic() > deadline):
                raise UsageError(f"a worker process is still loading the subjects after {_START_SECONDS:g} s")
            error = self.connection.recv()
        except (EOFError, OSError):
            raise UsageError(f"a worker process died while loading the subjects ({ending(self.close())})") from None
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

    def _wait(self, excess: Callable[[], Any]) -> Any:
        """Waits for a reply, and gives None; or until `excess` gives something, and gives that."""
        while True:
            alive = self._is_alive()
            if self.connection.poll(_POLL_SECONDS):
                return None
            # A process that the pass forked keeps the pipe open after a crash.
            if not alive:
                raise EOFError
            if found := excess():
                return found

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

    def _excess(self, timeout: float, start: float, first_size: int) -> Verdict | None:
        job, size = self.job, self._size()
        seconds, growth = self.meter.usage(size)
        if growth > job.memory << 20:
            return limits.too_much_memory(job)
        if seconds > timeout:
            return limits.hang(job, timeout)
        if seconds:  # the subject is at work, and answers to its own limits
            return None
        if size - first_size > (megabytes := _TRIAL_FACTOR * job.memory + _TRIAL_MEGABYTES) << 20:
            return limits.own_excess(f"more than {megabytes} MB")
        if time.monotonic() - start > (longest := _TRIAL_FACTOR * timeout + _TRIAL_SECONDS):
            return limits.own_excess(f"longer than {longest:g} s")
        return None

    def _exchange(self, subject: int, case: Case, timeout: float) -> Verdict:
        if not self._is_alive():
            self._start()
        start, size = time.monotonic(), self._size()
        try:
            # A user's capture step may not survive pickling, and the child has it already.
            self.connection.send((subject, case.ir.name, replace(case, ir=None)))  # type: ignore[arg-type]
            if verdict := self._wait(lambda: self._excess(timeout, start, size)):
                self.close()
                return verdict
            reply = self.connection.recv()
        except (EOFError, OSError):
            return limits.crash(ending(self.close()))
        if isinstance(reply, Exception):
            raise reply
        if reply.poisoned or self._size() > self.first_size + _RECYCLE_BYTES:
            self.close()
        return reply

    def run(self, subject: int, case: Case, timeout: float | None = None) -> Verdict:
        timeout = timeout or self.job.timeout
        try:
            return self._exchange(
                subject, case, min(timeout, _HANG_WHILE_SHRINKING) if case.shrinking == "hang" else timeout
            )
        except BaseException:
            self.close()
            raise


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
