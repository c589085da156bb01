"""Runs the command as a process of its own, forked from a server that has already paid for importing torch."""

import json
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import time
from contextlib import chdir, suppress

import psutil

from tests.pages import ROOT

PATIENCE = 300  # seconds; reached only when a test fails
FX = ("--ir", "fx", "--out", "out")
QUICK = (*FX, "--without", "given")  # the real models take seconds to export

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.cli.preloaded"])


def mine(*names):
    return [f"my_passes.py:{name}" for name in names]


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


def stored_report(folder):
    return json.loads((folder / "out/report.json").read_text())


def tried(folder):
    """By subject, as last saved."""
    subjects = stored_report(folder)["subjects"] if (folder / "out/report.json").exists() else []
    return {entry["subject"]: entry["tried"] for entry in subjects}


def fresh(folder, *args, **environment):
    """In a new interpreter, as from a shell."""
    command = [sys.executable, *map(str, args)]
    return subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)


def _main(folder, log, args, prepare, environment):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    os.chdir(folder)
    for descriptor, suffix in ((1, ".out"), (2, ".err")):
        os.dup2(os.open(log.with_suffix(suffix), os.O_WRONLY | os.O_CREAT), descriptor)
    if prepare:
        prepare()
    if args[0].endswith(".py"):
        runpy.run_path(args[0], run_name="__main__")
    elif args[0] == "-m":
        sys.argv, sys.path[:0] = args[1:], [os.getcwd()]
        runpy.run_module(args[1], run_name="__main__")
    else:
        from fxlab.cli import main

        sys.argv = ["fxlab", *args]
        main()


def in_session(leader):
    """The live processes that a session's leader started, directly or not, and itself."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) == leader and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def end_session(leader):
    for process in in_session(leader):
        with suppress(psutil.Error):
            process.kill()


class Command:
    """`fxlab ARGS`, `python SCRIPT` or `python -m MODULE ARGS`. `prepare` runs first in the new process."""

    def __init__(self, folder, log, args, prepare):
        self.log = log
        arguments = folder, log, list(map(str, args)), prepare, dict(os.environ)
        self.process = _context.Process(target=_main, args=arguments)
        with chdir(ROOT):  # where the server finds what it preloads
            self.process.start()
        self.pid = self.process.pid

    def _read(self, suffix):
        path = self.log.with_suffix(suffix)
        return path.read_text() if path.exists() else ""

    out = property(lambda self: self._read(".out"))
    err = property(lambda self: self._read(".err"))

    @property
    def status(self):
        """Waits for it."""
        self.process.join(PATIENCE)
        return self.process.exitcode

    def until(self, condition):
        wait_for(lambda: condition() or not self.process.is_alive())
        assert self.process.is_alive(), self.out + self.err

    def refusal(self):
        assert self.status == 2, self.out + self.err
        (line,) = self.err.splitlines()
        return line


def run_pytest(folder, *options):
    """Its plugins have been imported already, which pytest would warn of."""
    quiet = "-p", "no:cacheprovider", "-W", "ignore::pytest.PytestAssertRewriteWarning"
    command = Command(folder, folder / f"pytest-{time.monotonic_ns()}", ["-m", "pytest", *quiet, *options], None)
    try:
        return command.status, command.out + command.err
    finally:
        end_session(command.pid)
