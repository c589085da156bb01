"""Batches on a Dask cluster. Dask itself loads only on connecting."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fxlab.errors import UsageError, first_line
from fxlab.run import worker
from fxlab.run.job import Job

_CONNECT_SECONDS = 10
_FIRST_WORKER_SECONDS = 300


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
            return self.pool.submit(worker.run, str(Path.cwd()), *args)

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
            client.run(worker.abandon, job.token, on_error="ignore")
        with suppress(Exception):
            client.close(timeout=_CONNECT_SECONDS)
