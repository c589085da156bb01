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


def missing(extra: str) -> str | None:
    """What to install, if the extra isn't there."""
    absent = [package for package in _PACKAGES[extra] if find_spec(package) is None]
    return f"it needs {' and '.join(absent)}: pip install 'fxlab[{extra}]'" if absent else None


def require(extra: str, user: str = "this") -> None:
    if reason := missing(extra):
        raise UsageError(f"{user} can't run here: {reason}")


def import_preamble(module: str) -> list[str]:
    """What must run before the module can be imported. Cadence's passes use a name that Python 3.11 lacks."""
    if not module.startswith("executorch.backends.cadence") or sys.version_info >= (3, 12):
        return []
    return ["import typing", "import typing_extensions", "typing.override = typing_extensions.override"]


def require_for(reference: str) -> None:
    """For a module or a pass that is named as part of a host."""
    package = reference.partition(".")[0]
    if package in _PACKAGES.get(package, ()) and ".py" not in reference:
        require(package, reference)


def prepare_import(module: str) -> None:
    if "" not in sys.path:
        sys.path.append("")
    exec("\n".join(import_preamble(module)), {})
