"""Faults to put into the command's process before it starts."""

import errno
import os
import sys


def _fail_every(owner, name, period):
    real, calls = getattr(owner, name), []

    def faulty(*args, **kwargs):
        calls.append(None)
        if len(calls) % period == 0:
            raise ZeroDivisionError(f"in {name}")
        return real(*args, **kwargs)

    setattr(owner, name, faulty)


def errors_on_some_programs():
    from fxlab.search.scheduler import Scheduler
    from fxlab.subjects.subject import Subject

    _fail_every(Subject, "judge", 4)
    _fail_every(Scheduler, "next", 7)


def error_in_making_findings():
    from fxlab.search import checker

    _fail_every(checker, "finding_of", 1)


def error_in_the_main_process():
    from fxlab.run.campaign import Campaign

    _fail_every(Campaign, "_submit", 2)


def disk_fills_after_one_finding():
    real = os.fsync

    def fsync(descriptor):
        if os.path.exists("out/report.json") and any(name.endswith(".json") for name in os.listdir("out/findings")):
            with open("out/report.json") as report:
                if '"script"' in report.read():
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(descriptor)

    os.fsync = fsync


def spawned_without_shrinking():
    """Each failure costs a new interpreter here, and shrinking would meet many."""
    from fxlab.cli import check
    from fxlab.findings import shrinking

    shrinking.reduce = lambda program, *_: program
    check.isolation_for = lambda *_: "spawn"


def spawned_on_a_gpu():
    from dataclasses import replace

    from fxlab.search.plan import Plan
    from tests.engine.mock_gpu import DEVICE

    spawned_without_shrinking()
    real = Plan.case
    Plan.case = lambda *args, **kwargs: replace(real(*args, **kwargs), device=DEVICE)


def gpu_and_no_spawning():
    """A spawned worker would be rid of the mock."""
    import psutil

    from tests.engine.mock_gpu import install_driver

    install_driver()
    psutil.Popen = None


def closed_output():
    reader, writer = os.pipe()
    os.close(reader)
    sys.stdout = os.fdopen(writer, "w")


def no_permission():
    """Mocked, since the superuser may write anywhere."""

    def mkdir(path, *_):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

    os.mkdir = mkdir


def no_gpu():
    import torch

    torch.cuda.device_count = lambda: 0


def impatience():
    from fxlab.run import cluster

    cluster._CONNECT_SECONDS = 1
