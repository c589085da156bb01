"""The passes that `to_edge` and `to_executorch` run themselves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fxlab.contract import Contract
from fxlab.hosts.base import ON_A_DEVICE, is_imported_by, owners_of
from fxlab.hosts.executorch.host import ExecuTorch
from fxlab.subjects.hints import scan


class Exir(ExecuTorch):
    packages, is_general, goes_on = ("executorch.exir.passes",), False, False

    def lifts(self, ir: str) -> bool:
        return True

    def irs(self, a_pass: Any) -> Sequence[Any]:
        """What `to_edge` runs itself would find nothing left to do on `edge`."""
        from executorch.exir.passes import base_pre_op_replace_passes

        makes_edge = next(owners_of(a_pass)) in [next(owners_of(own)) for own in base_pre_op_replace_passes]
        return self.before_edge if makes_edge else super().irs(a_pass)

    def contract(self, a_pass: Any) -> Contract:
        from executorch.exir.passes import SpecPropPass, dead_code_elimination_pass
        from executorch.exir.passes.normalize_view_copy_base_pass import NormalizeViewCopyBasePass

        before_memory_planning = SpecPropPass, NormalizeViewCopyBasePass, dead_code_elimination_pass
        reads_specs = self.ir == "edge" and "spec" in scan([a_pass]).words
        return replace(ON_A_DEVICE, after=before_memory_planning if reads_specs else None)

    def lowers_with(self, a_pass: Any) -> bool:
        modules = "executorch.exir.passes", "executorch.exir.program._program"
        return self.ir in self.before_edge and is_imported_by(a_pass, *modules)

    def lower(self, program: Any) -> Any:
        from executorch.exir import EdgeCompileConfig, to_edge

        return to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False)).to_executorch()
