"""What a Dask worker does with a batch.

It outlives a run, and Python can't import a module afresh. So each run gets a new process, which alone imports the
user's code.
"""

import os
import subprocess
import sys
import threading
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from fxlab._child import detach, die_with
from fxlab.campaign.job import Job, isolation_for
from fxlab.errors import UsageError, portable

_IDLE_SECONDS = 30.0


def _require_the_same_code(job: Job) -> None:
    from fxlab.campaign.plans import plans
    from fxlab.campaign.sources import sources_of

    names = {Path(file).name for file in job.sources}
    for file, digest in sources_of(plans(job)).items():
        if Path(file).name in names and digest not in job.sources.values():
            raise UsageError(f"a Dask worker has another version of {Path(file).absolute()} than the command has")
    problems = {found.reference for package in job.packages.values() for found in package.passes if found.problem}
    for plan in plans(job):
        if str(plan.skipped).startswith("can't import") and plan.reference not in problems:
            raise UsageError(f"a Dask worker {plan.skipped}")


def _serve(connection: Connection, parent: int) -> None:
    detach()
    die_with(parent)
    sys.path[:], directory, job = connection.recv()
    from fxlab.campaign.batch import run_batch
    from fxlab.campaign.sandbox import warm_up
    from fxlab.judge.devices import keep_forkable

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


class _Process:
    def __init__(self, directory: str, job: Job) -> None:
        self.token = job.token
        self.connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(os.getpid())]
            self.child = subprocess.Popen(command, pass_fds=[theirs.fileno()])
        installed = [folder for folder in sys.path if folder not in ("", os.getcwd())]
        self.connection.send(([*installed, directory, ""], Path(directory), job))

    def end(self) -> None:
        """Its sandbox has a watchdog, which ends that in turn."""
        self.child.kill()
        self.child.wait()


_turn = threading.Lock()  # a worker runs one batch at a time, however many threads it has
_process: _Process | None = None
_timer: threading.Timer | None = None


def abandon(token: str) -> None:
    """Cancelling a Dask task doesn't stop it."""
    if (process := _process) and process.token == token:
        process.end()


def run(directory: str, job: Job, *arguments: Any) -> Any:
    global _process, _timer
    with _turn:
        if _timer:
            _timer.cancel()
        if _process and _process.token != job.token:
            _process.end()
        if _process is None or _process.child.poll() is not None:
            _process = _Process(directory, job)
        try:
            _process.connection.send(arguments)
            reply = _process.connection.recv()
        except (EOFError, OSError):
            _process.end()
            raise
        # A client that is killed never says that it has finished.
        _timer = threading.Timer(_IDLE_SECONDS, abandon, [job.token])
        _timer.daemon = True
        _timer.start()
    if isinstance(reply, Exception):
        raise reply
    return reply


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
