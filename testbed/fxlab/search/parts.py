"""A private switch for each part of the search, for measuring what the part contributes."""

import os

from fxlab.errors import UsageError

PARTS = ("sketches", "frontier", "sweeps", "idioms")
VARIABLE = "_FXLAB_WITHOUT"  # parts, separated by commas. Child processes inherit it


def is_on(part: str) -> bool:
    off = set(filter(None, os.environ.get(VARIABLE, "").split(",")))
    if unknown := off - set(PARTS):
        raise UsageError(f"{VARIABLE} names {', '.join(sorted(unknown))}; the parts are {', '.join(PARTS)}")
    return part not in off
