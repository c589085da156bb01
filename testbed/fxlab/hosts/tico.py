"""TICO. Its IR is `core`, but convolutions, `linear` and a few more stay whole."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
from torch._export.verifier import Verifier

from fxlab.contract import Contract
from fxlab.hosts.base import ON_A_DEVICE, Host, is_imported_by
from fxlab.irs.cache import CaptureCache
from fxlab.irs.export import cheaper_decompositions, exported
from fxlab.irs.ir import IR
from fxlab.irs.sketch import Level, Sketch
from fxlab.irs.whole import core_table
from fxlab.judge.outcomes import says_modified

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
    cache=CaptureCache("tico.utils", lambda: Verifier),
)  # fmt: skip


def through_tico(call: Any, program: Any) -> Any:
    """TICO repeats a pass until it reports no change, and fills in missing metadata before each repeat."""
    from tico.passes.fill_meta_val import FillMetaVal
    from tico.utils.passes import PassManager

    def one_pass(given: Any) -> Any:
        if modified := bool(says_modified(call(given))):
            FillMetaVal().call(given)
        return SimpleNamespace(modified=modified)

    PassManager([SimpleNamespace(call=one_pass)]).run(program)
    return program


class Tico(Host):
    name = "TICO"
    packages = own_irs = ("tico",)
    manage, manages = staticmethod(through_tico), ("exported",)
    is_a_device, is_strict, goes_on = True, False, False

    def contract(self, a_pass: Any) -> Contract:
        from tico.passes.convert_layout_op_to_reshape import ConvertLayoutOpToReshape
        from tico.utils.errors import NotYetSupportedError

        return replace(ON_A_DEVICE, refusals=(NotYetSupportedError,), after=(ConvertLayoutOpToReshape,))

    def lowers_with(self, a_pass: Any) -> bool:
        return self.ir == "tico" and is_imported_by(a_pass, "tico.utils.convert")

    def lower(self, program: Any) -> Any:
        from tico.utils.convert import convert_exported_module_to_circle

        return convert_exported_module_to_circle(program)
