"""Where batches run: in this process, in a pool of them, or on a Dask cluster."""

import concurrent.futures as futures
import gc
import multiprocessing
import threading
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from fxlab.capture.routes import capture
from fxlab.engine.batch import close_sandboxes, run_batch
from fxlab.engine.context import quiet
from fxlab.engine.job import Job
from fxlab.engine.real_models import real_models
from fxlab.engine.sandbox import follow_parent
from fxlab.errors import UsageError, first_line

_TICK = 0.25  # seconds between looks at the clock while waiting


class Executor(NamedTuple):
    submit: Callable[..., Any]  # takes run_batch's arguments, gives a future
    width: Callable[[], int]  # how many batches can run at once


def finished(pending: Collection[Any]) -> list[Any]:
    """The futures that are done, after a short wait if none is."""
    if not any(future.done() for future in pending):
        futures.wait(pending, _TICK, futures.FIRST_COMPLETED)
    return [future for future in pending if future.done()]


def _warm_up() -> None:
    """A fork from a parent that has exported once takes 10 ms; a cold child needs seconds for its first export."""
    # A child hangs if its parent has ever run an operator on several threads.
    torch.set_num_threads(1)
    with quiet(), warnings.catch_warnings(action="ignore"):
        assert capture(real_models()["convolution and batch norm"], "export", "cpu").gm
    gc.collect()
    gc.freeze()


@contextmanager
def _inline() -> Iterator[Executor]:
    def submit(*args: Any) -> Any:
        future: futures.Future[Any] = futures.Future()
        future.set_result(run_batch(*args))
        return future

    try:
        yield Executor(submit, lambda: 1)
    finally:
        close_sandboxes()


@contextmanager
def _pool(jobs: int) -> Iterator[Executor]:
    import pebble

    # Forking is safe on CUDA too: these processes only generate programs, and spawn the ones that run them.
    pebble.CONSTS.sleep_unit = 0.01
    pool = pebble.ProcessPool(jobs, initializer=follow_parent, context=multiprocessing.get_context("fork"))  # type: ignore[arg-type]
    try:
        yield Executor(lambda *args: pool.schedule(run_batch, list(args)), lambda: jobs)
    finally:
        pool.stop()
        pool.join()


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError as error:
        raise UsageError("--scheduler needs Dask: install fxlab with its `dask` extra") from error
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"can't reach a Dask scheduler at {address} ({first_line(error, 80)})") from error
    with client:
        pool = client.get_executor(pure=False)
        try:
            # Each worker has one sandbox, and so runs one batch at a time however many threads it has.
            yield Executor(lambda *args: pool.submit(_run_alone, *args), lambda: max(len(client.nthreads()), 1))
        finally:
            pool.shutdown(wait=False)
            client.run(close_sandboxes, on_error="ignore")


_turn = threading.Lock()


def _run_alone(*args: Any) -> Any:
    with _turn:
        return run_batch(*args)


@contextmanager
def executor(job: Job, jobs: int = 1, scheduler: str | None = None) -> Iterator[Executor]:
    if job.isolation == "fork":
        _warm_up()
    with _cluster(scheduler) if scheduler else _pool(jobs) if jobs > 1 else _inline() as chosen:
        yield chosen
