"""Registers the Hypothesis profiles and `--fxlab-watch`, and lists how often each checked pass fired.

It imports no torch unless a pass is watched.
"""

import zlib
from contextlib import AbstractContextManager, nullcontext
from typing import Any

PROFILES: dict[str, dict[str, Any]] = {
    "fxlab-quick": {"max_examples": 12, "derandomize": True},
    "fxlab-ci": {"max_examples": 100, "derandomize": True},
    "fxlab-nightly": {"max_examples": 2000, "derandomize": False},
}

forced_seed: int | None = None  # from --hypothesis-seed
_pending: list[str] = []
_active = False
_watcher: Any = None


def record(line: str) -> None:
    """Adds a line to the running test's part of the summary."""
    if _active:
        _pending.append(line)


def unwatched() -> AbstractContextManager[None]:
    """For a check that a test runs: it reads the pass's own code, and its programs are no seeds."""
    return _watcher.paused() if _watcher else nullcontext()


def pytest_addoption(parser: Any) -> None:
    group = parser.getgroup("fxlab")
    group.addoption(
        "--fxlab-watch",
        action="append",
        metavar="TARGET",
        help="Record the graphs that a pass is given, and check it on them and on variations of them. TARGET is "
        "package.module:name, or a package. May be repeated.",
    )
    group.addoption(
        "--fxlab-budget",
        metavar="TIME",
        help="How long to vary the recorded graphs, such as 90 or 5m. Default: 5 s a pass, and at least 60 s.",
    )
    group.addoption(
        "--fxlab-seeds-only",
        action="store_true",
        help="Store the recorded graphs as seeds for later checks, and judge nothing.",
    )


def _watch(config: Any) -> None:
    import pytest

    global _watcher
    targets, budget = config.getoption("fxlab_watch"), config.getoption("fxlab_budget")
    seeds_only = config.getoption("fxlab_seeds_only")
    if not targets:
        raise pytest.UsageError(
            f"--fxlab-{'seeds-only' if seeds_only else 'budget'} has no effect without --fxlab-watch"
        )
    if seeds_only and budget is not None:
        raise pytest.UsageError("--fxlab-budget has no effect with --fxlab-seeds-only")

    from fxlab.errors import UsageError
    from fxlab.judge.devices import start_autograd
    from fxlab.search.options import seconds
    from fxlab.watching.session import WatchPlugin

    start_autograd()  # the checks run in forks, after the tests
    try:
        budget = None if budget is None else seconds(budget, "--fxlab-budget")
        _watcher = WatchPlugin(targets, budget, forced_seed or 0, seeds_only)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(_watcher, "fxlab-watcher")


def pytest_configure(config: Any) -> None:
    from hypothesis import HealthCheck, Phase, settings

    global forced_seed, _active
    # Capturing a graph is slow and uneven, and the explain phase would capture hundreds more.
    phases = [Phase.explicit, Phase.reuse, Phase.generate, Phase.shrink]
    for name, options in PROFILES.items():
        shared = {"deadline": None, "phases": phases, "suppress_health_check": [HealthCheck.too_slow]}
        settings.register_profile(name, settings.get_profile("default"), **shared, **options)
    seed = config.getoption("hypothesis_seed", None)
    forced_seed = None if seed is None else int(seed) if seed.isdigit() else zlib.crc32(seed.encode())
    _active = True
    if any(config.getoption(f"fxlab_{name}") for name in ("watch", "budget", "seeds_only")):
        _watch(config)


def pytest_runtest_makereport(item: Any) -> None:
    # As properties of the test, the lines reach the summary from xdist workers too.
    item.user_properties += [("fxlab", line) for line in _pending]
    _pending.clear()


# Hypothesis loads --hypothesis-profile in its own hook, and pytest copies the properties in its own. Setting what
# `pytest.hookimpl(tryfirst=True)` sets lets scripts import this module without pytest.
pytest_configure.pytest_impl = pytest_runtest_makereport.pytest_impl = {"tryfirst": True}  # type: ignore[attr-defined]


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = [report for group in terminalreporter.stats.values() for report in group]
    finished = [report for report in reports if getattr(report, "when", "") == "teardown"]
    lines = [line for report in finished for name, line in report.user_properties if name == "fxlab"]
    if lines:
        terminalreporter.section("fxlab")
        for line in lines:
            terminalreporter.line(line)
