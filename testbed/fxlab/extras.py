"""The optional packages. Asking after one doesn't import it."""

import sys
from importlib.util import find_spec

from fxlab.errors import UsageError

# An extra in pyproject.toml, and the packages that fxlab imports from it.
_PACKAGES = {
    "executorch": ("executorch",),
    "tico": ("tico",),
    "torchao": ("torchao",),
    "onnx": ("onnxscript", "onnxruntime"),
}
_NO_DOWNLOAD = ("import os", 'os.environ.setdefault("EXECUTORCH_BUILDING_WHEEL", "1")')
_OVERRIDE = ("import typing", "import typing_extensions", "typing.override = typing_extensions.override")
_PREAMBLES = {
    # Importing it would otherwise download Qualcomm's SDK, which its passes don't need.
    "executorch.backends.qualcomm": _NO_DOWNLOAD,
    # Cadence's passes use a name that Python 3.11 lacks.
    "executorch.backends.cadence": _OVERRIDE if sys.version_info < (3, 12) else (),
}
# Some modules use operators that they don't import the registration of, or are in an import cycle.
_NEEDED_FIRST = {
    "executorch.backends.cadence.aot.": "executorch.backends.cadence.aot.ops_registrations",
    "executorch.backends.transforms.fuse_conv_with_clamp": "executorch.backends.vulkan",
}


def _needed_first(module: str) -> list[str]:
    return [f"import {first}" for start, first in _NEEDED_FIRST.items() if module.startswith(start)]


def missing(extra: str) -> str | None:
    """What to install, if the extra isn't there."""
    absent = [package for package in _PACKAGES[extra] if find_spec(package) is None]
    return f"it needs {' and '.join(absent)}: pip install 'fxlab[{extra}]'" if absent else None


def require(extra: str, user: str = "this") -> None:
    if reason := missing(extra):
        raise UsageError(f"{user} can't run here: {reason}")


def import_preamble(module: str) -> list[str]:
    """What must run before the module can be imported."""
    own = [line for package, lines in _PREAMBLES.items() if module.startswith(package) for line in lines]
    return own + _needed_first(module)


def require_for(reference: str) -> None:
    """For a module or a pass that is named as part of a host."""
    package = reference.partition(".")[0]
    if package in _PACKAGES.get(package, ()) and ".py" not in reference:
        require(package, reference)


def prepare_import(module: str) -> None:
    if "" not in sys.path:
        sys.path.append("")
    # One backend's modules may import another's.
    if module.partition(".")[0] == "executorch":
        exec("\n".join([*(line for lines in _PREAMBLES.values() for line in lines), *_needed_first(module)]), {})
