"""Turning what a ShapeEnv assumed into assert nodes."""

from fxlab.passes._asserts.insert import insert_runtime_asserts
from fxlab.passes._asserts.recording import record_checks

__all__ = ["insert_runtime_asserts", "record_checks"]
