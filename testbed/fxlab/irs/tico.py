"""`tico`: what TICO's passes start from. It is `core`, but convolutions, `linear` and a few more stay whole."""

from typing import Any

import torch
from torch._export.verifier import Verifier

from fxlab.irs.export import cheaper_decompositions, exported
from fxlab.irs.ir import IR
from fxlab.irs.shelf import Shelf
from fxlab.irs.sketch import Level, Sketch
from fxlab.irs.whole import core_table

_KEPT_WHOLE = (
    "conv1d", "conv2d", "conv3d", "conv_transpose2d", "elu", "instance_norm", "_safe_softmax", "relu6", "prelu",
    "linear", "upsample_nearest2d", "rms_norm",
)  # fmt: skip


def tico_program(net: torch.nn.Module, args: Any, kwargs: Any, dims: Any) -> torch.export.ExportedProgram:
    from tico.utils.convert import traced_run_decompositions

    return traced_run_decompositions(exported(net, args, kwargs, dims))


TICO = IR(
    "tico", tico_program, cost=400, exported=True, sketches_a_capture=60, context=cheaper_decompositions,
    sketch=Sketch.of("tico", Level(core_table, composites=True, whole=_KEPT_WHOLE)), effort=0.05, extra="tico",
    shelf=Shelf("tico.utils", lambda: Verifier),
)  # fmt: skip
