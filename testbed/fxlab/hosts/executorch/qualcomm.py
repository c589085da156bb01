"""ExecuTorch's Qualcomm backend."""

from collections.abc import Mapping
from typing import Any

from fxlab.contract import Contract
from fxlab.hosts.base import ON_A_DEVICE
from fxlab.hosts.executorch.backend import KnownBackend
from fxlab.hosts.executorch.host import through_a_delegate
from fxlab.hosts.executorch.stages import Listed


class Qualcomm(KnownBackend):
    name, packages, before_edge = "Qualcomm", ("executorch.backends.qualcomm",), ("export",)
    manage = staticmethod(through_a_delegate)
    metadata_keys, folds_quantization, lacks_int64 = ("axis_order",), True, True
    # Importing it would otherwise download Qualcomm's SDK, which its passes don't need.
    preamble = ("import os", 'os.environ.setdefault("EXECUTORCH_BUILDING_WHEEL", "1")')

    def listed(self) -> Listed:
        from executorch.backends.qualcomm._passes.qnn_pass_manager import QnnPassManager as Manager

        before = [*Manager.get_annotation_passes(), *Manager.get_export_passes(convert_linear_to_conv2d=True)]
        after = [*Manager.get_capture_program_passes(), *Manager.get_preprocess_passes(use_mha2sha=True)]
        return Listed(*({cls.__name__ for cls in passes} for passes in (before, after)))

    def contract(self, a_pass: Any) -> Contract:
        """Its pipeline traces the graph again, which renews the metadata."""
        return Contract(allow=("health",)).over(ON_A_DEVICE)

    def arguments(self) -> Mapping[str, Any]:
        return {} if self.ir == "edge" else {"quantization_capture": True}
