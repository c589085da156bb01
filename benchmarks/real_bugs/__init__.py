"""Bugs in released third-party passes, and how quickly fxlab catches each. See docs/measurements.md."""
