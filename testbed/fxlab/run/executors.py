"""Where batches run: in a pool of processes, or on a Dask cluster."""

import concurrent.futures as futures
import multiprocessing
import os
import signal
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

from fxlab._child import die_with
from fxlab.run import cluster
from fxlab.run.batch import close_sandboxes, run_batch
from fxlab.run.job import Job

_TICK = 0.25  # seconds between looks at the clock while waiting


class Executor(NamedTuple):
    submit: Callable[..., Any]  # takes run_batch's arguments, gives a future
    width: Callable[[], int]  # how many batches can run at once


def finished(pending: Collection[Any]) -> list[Any]:
    """The futures that are done, after a short wait if none is."""
    if not any(future.done() for future in pending):
        futures.wait(pending, _TICK, futures.FIRST_COMPLETED)
    return [future for future in pending if future.done()]


def _leave(*_: Any) -> None:
    try:
        close_sandboxes()
    finally:
        os._exit(1)


def _follow(parent: int) -> None:
    """Leaves Ctrl-C to the parent, and dies with it."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _leave)
    die_with(parent)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # where kernels warn of the programs that are tried here
    # Sandboxes inherit this flag, which would forbid a pass to use multiprocessing.
    multiprocessing.current_process().daemon = False


@contextmanager
def _pool(jobs: int) -> Iterator[Executor]:
    import pebble

    # Forking is safe on CUDA too: these processes only generate programs, and spawn the ones that run them.
    pebble.CONSTS.sleep_unit = 0.01
    context: Any = multiprocessing.get_context("fork")
    pool = pebble.ProcessPool(jobs, initializer=_follow, initargs=[os.getpid()], context=context)
    try:
        yield Executor(lambda *args: pool.schedule(run_batch, list(args)), lambda: jobs)
    finally:
        pool.stop()
        pool.join()


def executor(job: Job, jobs: int = 1, scheduler: str | None = None) -> AbstractContextManager[Any]:
    """Even one job gets a pool, so that this process is always free to draw progress and to answer Ctrl-C."""
    return cluster.connected(job, scheduler) if scheduler else _pool(jobs)
