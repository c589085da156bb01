"""Turning what a ShapeEnv assumed into assert nodes."""

from fxlab.passes._asserts.insert import insert_runtime_asserts

__all__ = ["insert_runtime_asserts"]
