"""What the benchmarks of `check_pass` share: a check on its own, timed in CPU seconds."""

import os
import tempfile
import time
from contextlib import contextmanager
from unittest import mock

import psutil

import fxlab
from fxlab.scripts import clean_room


def load_before_forking():
    """As a test suite would have done by the time that it calls check_pass."""
    assert fxlab.check_pass and __import__("torch._dynamo")


class CpuClock:
    """This process's CPU time since the clock was made, so that a figure holds on a busy machine too."""

    def __init__(self):
        self.start = time.process_time()

    def __call__(self):
        return time.process_time() - self.start

    @contextmanager
    def stopped(self):
        before = time.process_time()
        try:
            yield
        finally:
            self.start += time.process_time() - before


def check_afresh(subject, clock, worth_stopping_for, **options):
    """The result of `check_pass`, with an empty store of findings, and a budget that runs by the clock."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, FXLAB_DIR=folder),
        mock.patch("time.monotonic", clock),
        mock.patch("fxlab.api._WORTH_STOPPING_FOR", worth_stopping_for),
    ):
        try:
            return fxlab.check_pass(subject, **options)
        except (fxlab.Counterexample, fxlab.NeverFired) as verdict:
            return verdict.result


def seconds_checking_scripts():
    """The CPU time of the processes that tried the reproducers. It ends them."""
    seconds = sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children())
    clean_room.close()
    return seconds
