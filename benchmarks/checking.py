"""What the benchmarks of `check_pass` share: a check on its own, timed in CPU seconds."""

import os
import tempfile
import time
from contextlib import contextmanager
from typing import Annotated
from unittest import mock

import typer

import fxlab

Part = Annotated[str, typer.Option(help="i/n runs every nth bug, from the ith on.")]
Reproducers = Annotated[bool, typer.Option(help="Write each finding's script, and try it in a new process.")]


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


def part_of(items, part):
    """`part` is "i/n", for every nth item from the ith on."""
    index, _, count = part.partition("/")
    if not (index.isdigit() and count.isdigit() and 1 <= int(index) <= int(count)):
        raise typer.BadParameter(f"give i/n, with i from 1 to n; got {part}", param_hint="--part")
    return items[int(index) - 1 :: int(count)]


def write_no_reproducers():
    """For the rest of this process. Trying one takes seconds, which say nothing about the search."""
    mock.patch("fxlab.findings.writing.reproducer", return_value=("", "")).start()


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
    """The CPU time of the child processes that have ended, such as those that tried the reproducers."""
    return sum(os.times()[2:4])
