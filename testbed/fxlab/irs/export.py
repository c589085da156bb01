"""`export` and `core`: what `torch.export` gives, before and after its decompositions."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest import mock

import torch
from torch._export import utils

from fxlab.irs.ir import IR
from fxlab.irs.sketch import Level, Sketch
from fxlab.irs.whole import core_table


def exported(net: torch.nn.Module, args: Any, kwargs: Any, dims: Any) -> torch.export.ExportedProgram:
    shapes = {f"x{index}": dict.fromkeys(some, torch.export.Dim.AUTO) for index, some in enumerate(dims or ())}
    return torch.export.export(net, args, kwargs, dynamic_shapes=shapes if any(shapes.values()) else None)


def decomposed(net: torch.nn.Module, args: Any, kwargs: Any, dims: Any) -> torch.export.ExportedProgram:
    return exported(net, args, kwargs, dims).run_decompositions()


@contextmanager
def cheaper_decompositions() -> Iterator[None]:
    """`run_decompositions` loads every composite operator again for each operator namespace: a third of its time."""
    name = "_materialize_cpp_cia_ops"
    if not hasattr(utils, name):
        yield
        return
    with mock.patch.object(utils, name, cache(getattr(utils, name))):
        yield


EXPORT = IR(
    "export", exported, cost=40, exported=True, sketch=Sketch.of("export", Level(composites=True)),
    sketches_a_capture=16,
)  # fmt: skip
CORE = IR(
    "core", decomposed, cost=400, exported=True, sketch=Sketch.of("core", Level(core_table, functional=True)),
    sketches_a_capture=60, context=cheaper_decompositions,
)  # fmt: skip
