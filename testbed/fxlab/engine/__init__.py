"""Generate, capture, apply, judge, shrink. One engine serves the CLI, pytest and scripts."""
