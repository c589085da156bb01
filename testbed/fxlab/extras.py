"""The optional packages. Asking after one doesn't import it."""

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
