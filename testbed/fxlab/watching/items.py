"""Each watched pass as one of pytest's tests, so that it counts in the last line and in `--junitxml`."""

from collections.abc import Sequence
from typing import Any

import pytest

from fxlab.reporting.text import describe, headline, printable, worst_first
from fxlab.watching.summary import Watched, about

_FILE = "fxlab-watch"
_PASSED: tuple[Any, Any] = "passed", None


def _why_it_shows_nothing(watched: Watched) -> str:
    if not watched.calls:
        return "no test called it"
    if watched.pending:
        return "the run was stopped early"
    if watched.problems:
        return min(watched.problems)
    doubts = [result.inconclusive for result in watched.results]
    return "" if None in doubts else next(filter(None, doubts), "none of its graphs could be imported")


def _outcome(watched: Watched) -> tuple[Any, Any]:
    if findings := worst_first(watched.results):
        return "failed", "\n\n".join([headline(findings[0]), *map(describe, findings)])
    if reason := _why_it_shows_nothing(watched):
        return "skipped", (_FILE, 0, f"Skipped: {printable(reason)}")
    return _PASSED


def report(session: pytest.Session, everything: Sequence[Watched]) -> None:
    hook = session.config.hook
    told = [watched for watched in everything if watched.calls or watched.named]
    session.testscollected += len(told)
    for watched in told:
        name = printable(watched.name)
        nodeid, location = f"{_FILE}::{name}", (_FILE, 0, name)
        seconds = sum(sum(result.seconds.values()) for result in watched.results)
        sections = [("Captured stdout call", "\n".join(map(printable, about(watched))))]
        hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
        for when in ("setup", "call", "teardown"):
            outcome, detail = _outcome(watched) if when == "call" else _PASSED
            spent = seconds * (when == "call")
            hook.pytest_runtest_logreport(
                report=pytest.TestReport(nodeid, location, {}, outcome, detail, when, sections, spent)
            )
        hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)
