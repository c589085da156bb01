"""ExecuTorch's Arm backend."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from fxlab.contract import Contract
from fxlab.hosts.base import ON_A_DEVICE, is_imported_by
from fxlab.hosts.executorch.backend import KnownBackend
from fxlab.hosts.executorch.host import lowered, through_a_delegate
from fxlab.hosts.executorch.stages import Listed
from fxlab.irs.ir import unlifted
from fxlab.oracles.tolerance import Tolerance

_TOLERANCE = Tolerance(1e-3, 1e-3, 1)  # as in Arm's own tests, since some operators become polynomials


def arm_context(program: Any = None) -> Any:
    """Arm's passes, and its own operators, ask which version of TOSA they are for."""
    from executorch.backends.arm.tosa.specification import TosaLoweringContext, TosaSpecification

    mode = program and torch._guards.detect_fake_mode([node.meta.get("val") for node in program.graph.nodes])
    return TosaLoweringContext(TosaSpecification.create_from_string("TOSA-1.0+FP+INT"), mode and mode.shape_env)


def through_arm(call: Any, program: Any) -> Any:
    with arm_context(program):
        return through_a_delegate(call, program)


class Arm(KnownBackend):
    name, packages, before_edge = "Arm", ("executorch.backends.arm",), ("export",)
    manage, context, lacks_int64 = staticmethod(through_arm), staticmethod(arm_context), True
    metadata_keys = ("input_qparams", "output_qparams", "float_alpha", "float_scale", "float_input_scale")

    def lifts(self, ir: str) -> bool:
        return ir == "edge"

    def listed(self) -> Listed:
        from executorch.backends.arm._passes import ArmPassManager

        pipelines = ArmPassManager.transform_for_annotation_pipeline, ArmPassManager._tosa_pipeline
        return Listed(*(pipeline.__code__.co_names for pipeline in pipelines))

    def contract(self, a_pass: Any) -> Contract:
        from executorch.backends.arm.tosa.dialect.lib import TosaValueError

        return replace(ON_A_DEVICE, dtypes=("float32", "int32"), tolerance=_TOLERANCE, refusals=(TosaValueError,))

    def arguments(self) -> Mapping[str, Any]:
        return {} if self.ir == "edge" else {"tfa_pass": True}

    def lowers_with(self, a_pass: Any) -> bool:
        is_listed = is_imported_by(a_pass, "executorch.backends.arm._passes.arm_pass_manager")
        return is_listed and self.ir in ("edge", "export")

    def lower(self, program: Any) -> Any:
        from executorch.backends.arm._passes import ArmPassManager
        from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
        from executorch.backends.arm.tosa.partitioner import TOSAPartitioner

        if self.ir == "edge":
            return lowered(program, TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP+INT")))
        return ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(unlifted(program))
