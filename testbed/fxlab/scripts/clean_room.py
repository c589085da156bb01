"""Runs a script in a process that has nothing of the caller's in it but the import path and the environment.

Importing torch takes seconds, so one server does that once and forks for each script. It ends when its caller does.
"""

import atexit
import importlib
import json
import os
import runpy
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any, NamedTuple

PASSES = "passes"
_FORKS = sys.platform == "linux"
_SLOW_TO_IMPORT = ("executorch.exir", "tico")
_SECONDS = 300  # for a script that should fail at once


# By calling process, since a fork must not use its parent's pipes.
_servers: dict[int, "subprocess.Popen[str]"] = {}


def started() -> "subprocess.Popen[str]":
    """Call this ahead of need, so that it imports torch while the caller does other work."""
    if os.getpid() not in _servers:
        _servers[os.getpid()] = subprocess.Popen(
            [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
            text=True, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}, start_new_session=_FORKS,
        )  # fmt: skip
    return _servers[os.getpid()]


@atexit.register
def close() -> None:
    if server := _servers.pop(os.getpid(), None):
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL) if _FORKS else server.kill()
        server.communicate()


@contextmanager
def ended_afterwards() -> Iterator[None]:
    try:
        yield
    finally:
        close()


class Ending(NamedTuple):
    names: list[str]  # [PASSES], or those of the exception that the script ends with and of those that caused it
    message: str = ""


def ending_of(script: str) -> list[str]:
    return run(script).names


def run(script: str, patience: float = 0) -> Ending:
    server = started()
    assert server.stdin and server.stdout
    request = {"script": script, "cwd": os.getcwd(), "env": dict(os.environ), "seconds": int(_SECONDS + patience)}
    request["hosts"] = [name for name in _SLOW_TO_IMPORT if f"from {name}" in script]
    try:
        print(json.dumps(request), file=server.stdin, flush=True)
        return Ending(*json.loads(server.stdout.readline()))
    except BaseException:
        # Its next answer would be to this question.
        close()
        raise


def _run(script: Path, answer: Path, request: dict[str, Any]) -> None:
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sink = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1):
        os.dup2(sink, descriptor)
    names, message = [PASSES], ""
    try:
        runpy.run_path(str(script), run_name="__main__")
    except BaseException as error:
        cause: BaseException | None = error
        names, message = [], str(error)
        while cause is not None and len(names) < 10:
            names.append(type(cause).__name__)
            cause = cause.__cause__ or cause.__context__
    answer.write_text(json.dumps([names, message]))


def _answer(request: dict[str, Any]) -> str:
    with tempfile.TemporaryDirectory(prefix="fxlab-") as folder:
        script, answer = Path(folder, "reproducer.py"), Path(folder, "answer.json")
        script.write_text(request["script"], encoding="utf-8", errors="backslashreplace")
        if not _FORKS:
            with suppress(subprocess.TimeoutExpired):
                command = [sys.executable, "-P", __file__, str(script), str(answer)]
                subprocess.run(command, input=json.dumps(request), text=True, timeout=request["seconds"])
        elif child := os.fork():
            while not os.waitpid(child, os.WNOHANG)[0]:
                # The caller writes nothing while it waits, so its pipe is ready only once it has gone.
                if select.select([sys.stdin], [], [], 0.01)[0]:
                    shutil.rmtree(folder)
                    os.killpg(0, signal.SIGKILL)
        else:
            try:
                signal.alarm(request["seconds"])
                _run(script, answer, request)
            finally:
                os._exit(0)
        return answer.read_text() if answer.exists() else json.dumps([["the process ends"]])


def _serve() -> None:
    import torch._dynamo

    for count, line in enumerate(sys.stdin):
        # A first export takes seconds, so later forks share one. It would stop them from starting CUDA.
        if count == 1 and _FORKS and not torch.backends.cuda.is_built():
            torch.set_num_threads(1)
            torch.export.export(torch.nn.ReLU(), (torch.ones(1),)).module()
        request = json.loads(line)
        with redirect_stdout(sys.stderr), suppress(Exception):  # the script will meet the same error
            for name in request["hosts"] if _FORKS else ():
                importlib.import_module(name)
        print(_answer(request), flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        _run(Path(sys.argv[1]), Path(sys.argv[2]), json.load(sys.stdin))
    else:
        _serve()
