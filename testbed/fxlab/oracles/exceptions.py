"""An exception as a mismatch."""

import re
import traceback
from pathlib import Path

from fxlab.errors import first_line
from fxlab.oracles.mismatch import Mismatch


def gist(error: BaseException) -> str:
    """The exception without the names and numbers that change from program to program."""
    return re.sub(r"\d+|'[^']*'|\[[^\]]*\]|%\w+", "_", first_line(error, 80))[:70]


def from_exception(kind: str, what: str, error: BaseException, call: int = -1, check: str = "") -> Mismatch:
    cause = error
    while cause.__cause__ is not None:
        cause = cause.__cause__
    frames = traceback.extract_tb(cause.__traceback__)
    place = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    # Generated code has a new name and numbering every time, and one dispatcher line raises for every operator.
    telling = place and not place.startswith(("<", "_ops.py"))
    text = "".join(traceback.format_exception(error))
    message = first_line(error) + (f" (from {first_line(cause)})" if cause is not error else "")
    origin = f"{type(cause).__name__} at {place}" if telling else gist(cause)
    return Mismatch(kind, f"{what} {message}", check, call, traceback=text[-6000:], origin=origin)
