"""Torch keeps something from every graph for good. This drops what trials have left, so that memory stays flat."""

import gc
import linecache
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice

from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental import symbolic_shapes
from torch.fx.graph_module import _loader

_MOST_SOURCES, _MOST_TRIALS = 300, 400
_trials = count(1)
_sources: list[str] = []  # the names under which FX has filed the code that it generated for trials


def _drop() -> None:
    while _sources:
        _loader.eval_cache.pop(name := _sources.pop(), None)
        linecache.cache.pop(name, None)
    FakeTensorMode.cache_clear()
    if codecache := sys.modules.get("torch._inductor.codecache"):  # export parses its stack traces there
        codecache.PyCodeCache.stack_frames_for_code.cache_clear()
    for value in (*vars(symbolic_shapes).values(), *vars(symbolic_shapes.ShapeEnv).values()):
        getattr(value, "cache_clear", bool)()
    if gc.get_freeze_count():  # otherwise it would walk all of torch
        gc.collect()


@contextmanager
def dropped_now_and_then() -> Iterator[None]:
    """Around a trial. The source of the caller's own graphs stays."""
    if len(_sources) > _MOST_SOURCES or next(_trials) % _MOST_TRIALS == 0:
        _drop()
    known = len(_loader.eval_cache)
    try:
        yield
    finally:
        _sources.extend(islice(reversed(_loader.eval_cache), max(len(_loader.eval_cache) - known, 0)))
