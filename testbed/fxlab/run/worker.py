"""What a Dask worker does with a batch.

It outlives a run, and Python can't import a module afresh. So each run gets a new process, which alone imports the
user's code.
"""

import os
import sys
import threading
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from fxlab._child import Child, Died
from fxlab.errors import UsageError, portable
from fxlab.run.job import Job, isolation_for

_IDLE_SECONDS = 30.0


def _require_the_same_code(job: Job) -> None:
    from fxlab.run.plans import plans
    from fxlab.run.sources import sources_of

    names = {Path(file).name for file in job.sources}
    for file, digest in sources_of(plans(job)).items():
        if Path(file).name in names and digest not in job.sources.values():
            raise UsageError(f"a Dask worker has another version of {Path(file).absolute()} than the command has")
    problems = {found.reference for package in job.packages.values() for found in package.passes if found.problem}
    for plan in plans(job):
        if str(plan.skipped).startswith("can't import") and plan.reference not in problems:
            raise UsageError(f"a Dask worker {plan.skipped}")


def _serve(directory: Path, job: Job, connection: Connection) -> None:
    from fxlab.judge.devices import keep_forkable
    from fxlab.run.batch import run_batch
    from fxlab.run.sandbox import warm_up

    keep_forkable(job.options.device)
    job, is_ready = replace(job.looking_in([directory]), isolation=isolation_for(job.options.device)), False
    while True:
        arguments = connection.recv()
        try:
            if not is_ready:
                _require_the_same_code(job)
                if job.isolation == "fork":
                    warm_up(job)
                is_ready = True
            connection.send(run_batch(job, *arguments))
        except Exception as error:
            connection.send(portable(error))


_turn = threading.Lock()  # a worker runs one batch at a time, however many threads it has
_children: dict[str, Child] = {}  # by the token of a job
_timer: threading.Timer | None = None


def abandon(token: str) -> None:
    """Cancelling a Dask task doesn't stop it. The child's sandbox has a watchdog, which ends that in turn."""
    if child := _children.pop(token, None):
        child.close()


def run(directory: str, job: Job, *arguments: Any) -> Any:
    global _timer
    with _turn:
        if _timer:
            _timer.cancel()
        if not ((child := _children.get(job.token)) and child.is_alive):
            for token in list(_children):
                abandon(token)
            path = [*(folder for folder in sys.path if folder not in ("", os.getcwd())), directory, ""]
            child = _children[job.token] = Child(partial(_serve, Path(directory), job), spawn=True, path=path)
        child.send(arguments)
        try:
            return child.receive()
        except Died as died:
            raise EOFError(str(died)) from None  # it costs one batch, and not the run
        finally:
            # A client that is killed never says that it has finished.
            _timer = threading.Timer(_IDLE_SECONDS, abandon, [job.token])
            _timer.daemon = True
            _timer.start()
