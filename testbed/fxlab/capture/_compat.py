"""Private torch APIs that capture leans on. Each is used only where the installed torch has it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from unittest import mock

from torch._export import utils


@contextmanager
def cheaper_decompositions() -> Iterator[None]:
    """`run_decompositions` loads every composite operator again for each operator namespace: a third of its time."""
    name = "_materialize_cpp_cia_ops"
    if not hasattr(utils, name):
        yield
        return
    with mock.patch.object(utils, name, cache(getattr(utils, name))):
        yield
