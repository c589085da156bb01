"""`export` and `core`: what `torch.export` gives, before and after its decompositions."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any
from unittest import mock

import torch
from torch._export import utils

from fxlab.irs.ir import IR
from fxlab.irs.sketch import Level, Sketch
from fxlab.irs.whole import core_table
from fxlab.passes import record_checks


def named_dims(dims: Any) -> dict[str, Any]:
    """`dynamic_shapes` for the sizes that are declared as `scale * Dim(name, least, most) + shift`."""
    shapes: dict[str, Any] = {}
    roots: dict[str, Any] = {}
    for index, some in enumerate(dims):
        shapes[f"x{index}"] = dict.fromkeys(some, torch.export.Dim.AUTO)
        for dim in (dim for dim in some if isinstance(some[dim], tuple)):
            name, least, most, scale, shift = some[dim]
            size = roots.setdefault(name, torch.export.Dim(name, min=least, max=most))
            size = size * scale if scale > 1 else size
            shapes[f"x{index}"][dim] = size + shift if shift else size
    return shapes if roots else {}


def exported(net: torch.nn.Module, args: Any, kwargs: Any, dims: Any) -> torch.export.ExportedProgram:
    if isinstance(net, torch.export.ExportedProgram):
        return net
    if named := named_dims(dims or ()):
        try:
            return torch.export.export(net, args, kwargs, dynamic_shapes=named)
        except torch._dynamo.exc.UserError:  # the program doesn't hold for all that they admit
            pass
        except AssertionError as error:  # nor here, where export fails to word its suggestion
            if "prettify_results" not in "".join(traceback.format_exception(error)):
                raise
    shapes = {f"x{index}": dict.fromkeys(some, torch.export.Dim.AUTO) for index, some in enumerate(dims or ())}
    return torch.export.export(net, args, kwargs, dynamic_shapes=shapes if any(shapes.values()) else None)


def decomposed(net: torch.nn.Module, args: Any, kwargs: Any, dims: Any) -> torch.export.ExportedProgram:
    return exported(net, args, kwargs, dims).run_decompositions()


@contextmanager
def cheaper_decompositions() -> Iterator[None]:
    """`run_decompositions` loads every composite operator again for each operator namespace: a third of its time."""
    name = "_materialize_cpp_cia_ops"
    with mock.patch.object(utils, name, cache(getattr(utils, name))) if hasattr(utils, name) else nullcontext():
        yield


EXPORT = IR(
    "export", exported, cost=40, exported=True, sketch=Sketch.of("export", Level(composites=True)),
    sketches_a_capture=16, symbolic_context=record_checks,
)  # fmt: skip
CORE = IR(
    "core", decomposed, cost=400, exported=True, sketch=Sketch.of("core", Level(core_table, functional=True)),
    sketches_a_capture=60, context=cheaper_decompositions, symbolic_context=record_checks,
)  # fmt: skip
