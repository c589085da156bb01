"""Signatures of functions whose annotations may name things that don't exist at run time."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any

# From Python 3.14, `inspect.signature` evaluates annotations unless it is asked for another format.
_OPTIONS: dict[str, Any] = (
    {"annotation_format": importlib.import_module("annotationlib").Format.FORWARDREF}
    if "annotation_format" in (inspect.signature.__kwdefaults__ or {})
    else {}
)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """`inspect.signature`, which here accepts an annotation that was imported under `TYPE_CHECKING`."""
    return inspect.signature(function, **_OPTIONS)
