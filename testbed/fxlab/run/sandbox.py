"""Runs trials in a child process, so that a crash, a hang or a leak costs one program and not the run."""

import atexit
import gc
import importlib
import time
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from multiprocessing.connection import Connection

import torch

from fxlab import timing
from fxlab._child import Child, Died, ending
from fxlab.errors import UsageError
from fxlab.irs.export import EXPORT, cheaper_decompositions
from fxlab.judge import devices
from fxlab.judge.case import Case
from fxlab.judge.trial import quiet
from fxlab.judge.verdict import Verdict
from fxlab.run import limits, meter
from fxlab.run.job import Job
from fxlab.run.plans import plans
from fxlab.search.fixed_programs import real_models
from fxlab.subjects import next_stage

# Torch keeps something from every capture, so a child that has grown this much is replaced.
_RECYCLE_BYTES = 250 << 20
_START_SECONDS = 600.0
_HANG_WHILE_SHRINKING = 2.0  # seconds; the result is confirmed with the full limit
# What a whole trial may take, of which the subject's limits cover only the subject's part.
_TRIAL_FACTOR, _TRIAL_SECONDS, _TRIAL_MEGABYTES = 2, 30, 2048


@cache
def export_once(device: str, goes_on: bool) -> None:
    program = real_models()["convolution and batch norm"]
    with quiet(), warnings.catch_warnings(action="ignore"), cheaper_decompositions():
        if goes_on:
            next_stage.exported_again(program.module(device), *program.example(device))
        else:
            EXPORT.capture(program, device)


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
    goes_on = any(next_stage.NAME in plan.subject.oracles_on(plan.irs[0]) for plan in plans(job))
    if captures or goes_on:
        export_once(device, goes_on=goes_on)
    gc.collect()
    gc.freeze()
    atexit.register(gc.unfreeze)  # or Triton reports its frozen objects as leaks


def _serve(job: Job, meter_file: int, is_spawned: bool, connection: Connection) -> None:
    if is_spawned:
        warm_up(job)
    plans(job)
    timing.listeners.append((gauge := meter.Meter(meter_file)).set_working)
    connection.send(None)
    while True:
        subject, ir, case = connection.recv()
        plan, gauge.spent = plans(job)[subject], 0
        connection.send(plan.subject.judge(replace(case, ir=plan.ir_named(ir))))


class Sandbox:
    def __init__(self, job: Job) -> None:
        self.job = job
        # A fork can't use a GPU that its parent has found, and dynamo uses any that there is.
        self.spawns = job.isolation == "spawn" or torch.cuda.is_available()
        self.child: Child | None = None

    def _start(self) -> Child:
        self.close()
        with meter.new_file() as file:
            self.meter = meter.Meter(descriptor := file.fileno())
            self.child = child = Child(partial(_serve, self.job, descriptor, self.spawns), self.spawns, [descriptor])
        deadline = time.monotonic() + _START_SECONDS
        try:
            is_late = child.receive(lambda: time.monotonic() > deadline)
        except Died as died:
            raise UsageError(f"a worker process died while loading the subjects ({ending(died.code)})") from None
        if is_late:
            raise UsageError(f"a worker process is still loading the subjects after {_START_SECONDS:g} s")
        self.first_size = child.size
        return child

    def close(self) -> None:
        """The next trial starts another child."""
        if self.child:
            self.child.close()

    def _excess(self, size: int, timeout: float, start: float, first_size: int) -> Verdict | None:
        job = self.job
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
        child = self.child if self.child and self.child.is_alive else self._start()
        start, size = time.monotonic(), child.size
        # A user's capture step may not survive pickling, and the child has it already.
        child.send((subject, case.ir.name, replace(case, ir=None)))  # type: ignore[arg-type]
        try:
            verdict: Verdict = child.receive(lambda: self._excess(child.size, timeout, start, size))
        except Died as died:
            return limits.crash(ending(died.code))
        if verdict.poisoned or child.size > self.first_size + _RECYCLE_BYTES:
            child.close()
        return verdict

    def run(self, subject: int, case: Case, timeout: float | None = None) -> Verdict:
        timeout = timeout or self.job.timeout
        try:
            return self._exchange(
                subject, case, min(timeout, _HANG_WHILE_SHRINKING) if case.shrinking == "hang" else timeout
            )
        except BaseException:
            self.close()
            raise
