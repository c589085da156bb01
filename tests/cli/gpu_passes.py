"""Passes for a worker that has the mock GPU, which it gets by loading them."""

import os
from contextlib import ExitStack

from tests.engine import mock_gpu

_kept = ExitStack()
_kept.enter_context(mock_gpu.installed())


def device_assert(gm):
    with open("workers.log", "a") as log:
        print(os.getpid(), file=log)
    mock_gpu.asserts_in_the_graph(gm)
