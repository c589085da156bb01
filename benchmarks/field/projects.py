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


# By the name of its folder.
PROJECTS = {
    "tico": Project("TICO", "tico", ("tico.passes",)),
    "executorch-transforms": Project("ExecuTorch's transforms", "executorch", ("executorch.backends.transforms",)),
    "executorch-xnnpack": Project("XNNPACK backend", "executorch", ("executorch.backends.xnnpack._passes",)),
    "executorch-cadence": Project("Cadence backend", "executorch", ("executorch.backends.cadence.aot",)),
    "executorch-qualcomm": Project("Qualcomm backend", "executorch", ("executorch.backends.qualcomm._passes",)),
    "executorch-arm": Project("Arm backend", "executorch", ("executorch.backends.arm._passes",)),
    "executorch-exir": Project("ExecuTorch's exir.passes", "executorch", ("executorch.exir.passes",)),
    "torchao": Project("torchao's PT2E", "torchao", ("torchao.quantization.pt2e",)),
    "inductor": Project("Inductor's families", "torch", tuple(f"inductor-{name}" for name in _FAMILIES), weight=4),
    "xnnpack-pipeline": Project("XNNPACK pipeline", "executorch", ("xnnpack",), weight=6),
    "onnx-pipeline": Project("ONNX pipeline", "onnxscript", ("onnx",), weight=6),
}
