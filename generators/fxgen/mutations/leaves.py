"""Other dtypes, kinds, contents and layouts of inputs and weights."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from fxgen.mutations.edit import Edit, EditSite, with_alike
from fxgen.mutations.surgery import is_free, with_fields, with_steps
from fxgen.program import dtypes as dt
from fxgen.program.contents import LAYOUTS
from fxgen.program.program import Program
from fxgen.program.records import WEIGHT_KINDS


def _with_casts(ids: Collection[int], casts: Collection[int], dtype: str, program: Program) -> Program:
    """Casts to the old dtype would stop matching their neighbours."""
    program = with_fields(ids, {"dtype": dtype}, program)
    return with_steps(casts, lambda step: replace(step, choices=step.choices | {"dtype": dtype}), program)


def edits(program: Program, site: EditSite) -> Iterator[Edit]:
    leaves, dtypes = site.leaves(program), [dtype for dtype in site.settings.dtypes if dtype in dt.ALL]
    for number, leaf in enumerate(leaves):
        others, late = [dtype for dtype in dtypes if dtype != leaf.type.dtype], 0.3 * number
        for ids in with_alike(program, leaves, leaf, "dtype"):
            subject = "leaf", number, "dtype", len(ids) > 1
            yield from (Edit(subject, dtype, partial(with_fields, ids, {"dtype": dtype}), late) for dtype in others)
        casts = [at for at, step in enumerate(program.steps) if step.choices.has("dtype", leaf.type.dtype)]
        for dtype in others if casts else ():
            yield Edit(("leaf", number, "dtype and casts"), dtype, partial(_with_casts, ids, casts, dtype), late)
        options: dict[str, list[dict[str, Any]]] = {
            "kind": [{"kind": kind} for kind in ("input", *WEIGHT_KINDS) if kind != leaf.kind],
            "fill": [{"kind": "buffer", "fill": fill} for fill in ("zeros", "ones", "ties", "uniform")],
            "layout": [{"layout": layout} for layout in LAYOUTS if layout != leaf.layout],
        }
        for what, listed in options.items():
            for fields in listed:
                yield Edit(("leaf", number, what), fields, partial(with_fields, [leaf.id], fields), late + 0.4)
    indices = [leaf.id for leaf in program.leaves if isinstance(leaf.fill, int) and leaf.type.dtype == "int64"]
    if indices and "int32" in dtypes:
        yield Edit(("leaf", "indices"), "int32", partial(with_fields, indices, {"dtype": "int32"}))
    free = [leaf.id for leaf in program.leaves if is_free(leaf)]
    yield from (Edit(("leaf", "kinds"), kind, partial(with_fields, free, {"kind": kind})) for kind in WEIGHT_KINDS)
