"""What the field sweep covers."""

from pathlib import Path
from typing import NamedTuple

PUBLISHED = Path(__file__).parents[2] / "reports" / "findings"
_FAMILIES = ("split-cat", "batch-fusion", "no-ops", "attention", "joint-patterns", "post-grad-patterns")


class Project(NamedTuple):
    title: str
    distribution: str  # whose version it has
    subjects: tuple[str, ...]  # as `fxlab check` takes them
    weight: int = 1  # a subject that stands for many passes gets so many times the budget of one
    tests: tuple[str, ...] = ()  # the files or folders in its wheel that test its passes


def _executorch(title: str, package: str, *tests: str) -> Project:
    return Project(title, "executorch", (f"executorch.{package}",), tests=tuple(f"executorch/{name}" for name in tests))


_EXIR_TESTS = (
    "passes", "memory_format_ops_pass", "propagate_device_pass", "prune_empty_tensors_pass", "quant_fusion_pass",
    "reinplace_pass", "remove_unused_parameters_pass", "remove_view_copy",
)  # fmt: skip

# By the name of its folder.
PROJECTS = {
    "tico": Project("TICO", "tico", ("tico.passes",)),
    "executorch-transforms": _executorch("ExecuTorch's transforms", "backends.transforms", "backends/transforms/test"),
    "executorch-xnnpack": _executorch("XNNPACK backend", "backends.xnnpack._passes", "backends/xnnpack/test/passes"),
    "executorch-cadence": _executorch("Cadence backend", "backends.cadence.aot", "backends/cadence/aot/tests"),
    "executorch-qualcomm": _executorch(
        "Qualcomm backend", "backends.qualcomm._passes", "backends/qualcomm/tests/test_passes.py"
    ),
    "executorch-arm": _executorch("Arm backend", "backends.arm._passes", "backends/arm/test/passes"),
    "executorch-exir": _executorch(
        "ExecuTorch's exir.passes", "exir.passes", *(f"exir/tests/test_{name}.py" for name in _EXIR_TESTS)
    ),
    "torchao": Project("torchao's PT2E", "torchao", ("torchao.quantization.pt2e",)),
    "inductor": Project("Inductor's families", "torch", tuple(f"inductor-{name}" for name in _FAMILIES), weight=4),
    "xnnpack-pipeline": Project("XNNPACK pipeline", "executorch", ("xnnpack",), weight=6),
    "onnx-pipeline": Project("ONNX pipeline", "onnxscript", ("onnx",), weight=6),
}
