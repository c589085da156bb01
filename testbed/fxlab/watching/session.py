"""The pytest hooks that `--fxlab-watch` adds."""

import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy
import pytest
import torch

from fxlab.errors import UsageError
from fxlab.watching import summary
from fxlab.watching.checking import check, store_seeds
from fxlab.watching.recording import Recorder
from fxlab.watching.targets import targets_of

_FINISHED = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)


@contextmanager
def _generators_kept() -> Iterator[None]:
    """Importing a package of passes may seed or draw."""
    python, arrays = random.getstate(), numpy.random.get_state()
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        random.setstate(python)
        numpy.random.set_state(arrays)


class Watcher:
    def __init__(self, targets: list[str], budget: float | None, seed: int, seeds_only: bool) -> None:
        self.targets, self.budget, self.seed, self.seeds_only = targets, budget, seed, seeds_only
        self.recorder = Recorder([])
        self.watched: list[summary.Watched] = []
        self.errors: set[str] = set()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """No sooner, so that the suite imports its modules in its own order, after its own set-up."""
        try:
            with _generators_kept():
                self.recorder = Recorder([target for given in self.targets for target in targets_of(given)])
        except UsageError as error:
            if not hasattr(session.config, "workerinput"):
                raise pytest.UsageError(f"--fxlab-watch: {error}") from None
            self.errors.add(f"--fxlab-watch: {error}")
        self.recorder.hooks.switch(on=True)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.recorder.test = nodeid

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.recorder.hooks.switch(on=False)
        try:
            yield
        finally:
            self.recorder.hooks.switch(on=True)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if sent := getattr(node, "workeroutput", {}).get("fxlab"):
            watched, errors = pickle.loads(sent)
            self.watched += watched
            self.errors |= errors

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        recorder, self.recorder, config = self.recorder, Recorder([]), session.config
        recorder.hooks.switch(on=False)
        terminal: Any = config.pluginmanager.get_plugin("terminalreporter")

        def announce(text: str) -> None:
            if terminal:
                terminal.write(f"\n{text}", flush=True)

        if session.exitstatus in _FINISHED and not config.option.collectonly:
            try:
                watched, waiting = store_seeds(recorder.records)
                if waiting and not self.seeds_only:
                    check(waiting, self.budget, self.seed, announce)
                self.watched += watched
            except UsageError as error:
                self.errors.add(f"--fxlab-watch: {error}")
        if hasattr(config, "workeroutput"):
            config.workeroutput["fxlab"] = pickle.dumps((self.watched, self.errors))
            return
        self.watched = summary.merged(self.watched)
        if self.errors:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        elif self.findings and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @property
    def findings(self) -> int:
        return sum(len(result.findings) for watched in self.watched for result in watched.results)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.watched or self.errors:
            terminalreporter.section("fxlab watch")
        for line in (*summary.lines(self.watched), *sorted(self.errors)):
            terminalreporter.line(line)
        if self.findings:
            count = f"{self.findings} finding{'s' * (self.findings != 1)}"
            terminalreporter.line(f"FAILED: fxlab has {count}, so this run fails", red=True, bold=True)
