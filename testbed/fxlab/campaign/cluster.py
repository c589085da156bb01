"""Batches on a Dask cluster. Dask itself loads only on connecting."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fxlab.campaign import sandbox
from fxlab.campaign.batch import close_sandboxes, run_batch
from fxlab.campaign.job import Job, source_file
from fxlab.errors import UsageError, first_line

_CONNECT_SECONDS = 10
_FIRST_WORKER_SECONDS = 300
_IDLE_SECONDS = 30.0


class _Worker:
    """A worker process has one sandbox, and so runs one batch at a time however many threads it has."""

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self.token = ""
        self.timer: threading.Timer | None = None

    def _switch(self, job: Job) -> None:
        """A worker outlives a run, and the user's files may have changed since the last."""
        files = {str(file.resolve()) for file in map(source_file, job.references) if file}
        for name, module in list(sys.modules.items()):
            if getattr(module, "__dict__", {}).get("__file__") in files:
                del sys.modules[name]
        self.token = job.token

    def run(self, job: Job, *args: Any) -> Any:
        with self.turn:
            if self.timer:
                self.timer.cancel()
            if job.token != self.token:
                self._switch(job)
            try:
                return run_batch(job, *args)
            finally:
                # A client that is killed never says that it has finished.
                self.timer = threading.Timer(_IDLE_SECONDS, self.release, [job.token])
                self.timer.daemon = True
                self.timer.start()

    def release(self, token: str) -> None:
        if self.turn.acquire(timeout=1):
            try:
                if token == self.token:
                    close_sandboxes()
            finally:
                self.turn.release()


_worker = _Worker()


def _run_batch(directory: str, job: Job, *args: Any) -> Any:
    return _worker.run(job.looking_in([Path(directory)]), *args)


def _abandon(token: str) -> None:
    """Cancelling a Dask task doesn't stop it."""
    sandbox.abandoned.add(token)
    _worker.release(token)


@dataclass
class Connection:
    client: Any
    address: str

    def __post_init__(self) -> None:
        self.pool = self.client.get_executor(pure=False)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise UsageError(f"lost the Dask scheduler at {self.address} ({first_line(error, 80)})") from error

    def submit(self, *args: Any) -> Any:
        with self._talking():
            return self.pool.submit(_run_batch, str(Path.cwd()), *args)

    def width(self) -> int:
        with self._talking():
            return max(len(self.client.nthreads()), 1)


@contextmanager
def connected(job: Job, address: str) -> Iterator[Connection]:
    try:
        import distributed
    except ImportError as error:
        raise UsageError("--scheduler needs Dask: install fxlab with its `dask` extra") from error
    # What matters reaches the user as one line, and Dask would add pages of tracebacks.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        raise UsageError(f"can't reach a Dask scheduler at {address} ({first_line(error, 80)})") from error
    try:
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
        except OSError as error:
            raise UsageError(f"the Dask scheduler at {address} has no workers") from error
        yield Connection(client, address)
    finally:
        with suppress(Exception):
            client.run(_abandon, job.token, on_error="ignore")
        with suppress(Exception):
            client.close(timeout=_CONNECT_SECONDS)
