"""The pytest hooks that `--fxlab-watch` adds."""

import pickle
import random
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import numpy
import pytest
import torch

from fxlab.errors import UsageError
from fxlab.watching import items, summary
from fxlab.watching.checking import check, store_seeds
from fxlab.watching.recording import GraphRecorder
from fxlab.watching.targets import targets_of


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


class WatchPlugin:
    def __init__(self, targets: list[str], budget: float | None, seed: int, seeds_only: bool) -> None:
        self.targets, self.budget, self.seed, self.seeds_only = targets, budget, seed, seeds_only
        self.recorder = GraphRecorder([])
        self.watched: list[summary.Watched] = []
        self.errors: set[str] = set()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """No sooner, so that the suite imports its modules in its own order, after its own set-up."""
        try:
            with _generators_kept():
                self.recorder = GraphRecorder([target for given in self.targets for target in targets_of(given)])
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

    def _check(self, config: pytest.Config) -> None:
        recorder, self.recorder = self.recorder, GraphRecorder([])
        recorder.hooks.switch(on=False)
        terminal: Any = config.pluginmanager.get_plugin("terminalreporter")

        def announce(text: str) -> None:
            if terminal:
                terminal.ensure_newline()
                terminal.write(f"\n{text}\n", flush=True)

        try:
            watched, waiting = store_seeds(recorder.records)
            self.watched += watched
            if waiting and not self.seeds_only:
                check(waiting, self.budget, self.seed, announce)
        except UsageError as error:
            self.errors.add(f"--fxlab-watch: {error}")

    def _conclude(self, session: pytest.Session) -> None:
        """Under xdist a pass's graphs are spread over the workers, so only their controller can give its outcome."""
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["fxlab"] = pickle.dumps((self.watched, self.errors))
            return
        self.watched = summary.merged(self.watched)
        if not self.seeds_only:
            items.report(session, self.watched)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        """The checks run as the last of the tests, where pytest handles Ctrl-C and still prints its report."""
        are_over = False
        try:
            outcome = yield
            are_over = True
            return outcome
        except session.Failed:  # as with -x
            are_over = True
            raise
        finally:
            try:
                if are_over and not session.config.option.collectonly:
                    self._check(session.config)
            finally:
                self.recorder.hooks.switch(on=False)
                self._conclude(session)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.errors and not hasattr(session.config, "workeroutput"):
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.watched or self.errors:
            terminalreporter.section("fxlab watch")
        for line in (*summary.lines(self.watched), *sorted(self.errors)):
            terminalreporter.line(line)
