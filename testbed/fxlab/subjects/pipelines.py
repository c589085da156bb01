"""The hosts' whole pipelines. They tell whether a pass is ever given a graph on which it fails."""

import inspect
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple

from torch.export import ExportedProgram

from fxlab.irs.ir import unlifted


class HostPipeline(NamedTuple):
    modules: tuple[str, ...]  # between them, they import each of the pipeline's passes
    by_ir: Mapping[str, Callable[[ExportedProgram], Any]]  # the part that has the passes of that IR

    def runs(self, given: Any, ir: str) -> bool:
        kind = given if inspect.isclass(given) else type(given)
        members = (member for module in self.modules for member in vars(import_module(module)).values())
        return ir in self.by_ir and any(kind is member for member in members)


def _delegate(program: ExportedProgram, partitioner: Any) -> None:
    from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

    config = EdgeCompileConfig(_check_ir_validity=False)
    to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config)


def _xnnpack(program: ExportedProgram) -> None:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    _delegate(program, XnnpackPartitioner())


def _arm(program: ExportedProgram) -> None:
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
    from executorch.backends.arm.tosa.partitioner import TOSAPartitioner

    _delegate(program, TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP+INT")))


def _arm_before_quantization(program: ExportedProgram) -> None:
    from executorch.backends.arm._passes import ArmPassManager
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec

    ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(unlifted(program))


def _to_executorch(program: ExportedProgram) -> None:
    from executorch.exir import EdgeCompileConfig, to_edge

    to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False)).to_executorch()


def _tico(program: ExportedProgram) -> None:
    from tico.utils.convert import convert_exported_module_to_circle

    convert_exported_module_to_circle(program)


XNNPACK = HostPipeline(("executorch.backends.xnnpack._passes",), {"edge": _xnnpack})
ARM = HostPipeline(
    ("executorch.backends.arm._passes.arm_pass_manager",), {"edge": _arm, "export": _arm_before_quantization}
)
EXIR = HostPipeline(
    ("executorch.exir.passes", "executorch.exir.program._program"), dict.fromkeys(("export", "core"), _to_executorch)
)
TICO = HostPipeline(("tico.utils.convert",), {"tico": _tico})
