"""A pytest plugin for running the tests in ExecuTorch's wheel, only for the graphs that they give to passes."""

import time
from collections import Counter

from fxlab.extras import prepare_import

_FEWEST_SECONDS, _SECONDS_A_FILE = 90, 4

prepare_import("executorch")


def pytest_collection_modifyitems(items):
    """Every class of tests, and every test, gets its first turn before any gets its second."""
    groups, cases = Counter(), Counter()

    def turn(item):
        cases[test := item.nodeid.partition("[")[0]] += 1
        groups[item.parent] += cases[test] == 1
        return cases[test], groups[item.parent]

    items.sort(key=turn)


def pytest_runtestloop(session):
    """Most of their time goes into quantizing and running models, so they get only so much."""
    files = {item.path for item in session.items}
    deadline = time.monotonic() + max(_FEWEST_SECONDS, _SECONDS_A_FILE * len(files))
    for item in session.items:
        if time.monotonic() < deadline:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
    return True
