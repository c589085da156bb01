"""An exception as a mismatch."""

import dis
import re
import traceback
from pathlib import Path

import torch

from fxlab.errors import first_line
from fxlab.oracles.mismatch import Check, Mismatch, Raised, Symptom

_UNSUPPORTED = re.compile(
    r"not (yet |currently )?(support|implemented)|unsupported|\bonly\b.*\bsupport|\bsupports? only|can only be"
    r"|^expect\w* \S+ to be a? ?(param|const)|^missing out variants",
    re.IGNORECASE,
)


def gist(error: BaseException) -> str:
    """The exception without the names and numbers that change from program to program."""
    return re.sub(r"\d+|'[^']*'|\[[^\]]*\]|%\w+", "_", first_line(error, 80))[:70]


def says_unsupported(error: BaseException) -> bool:
    """Whether the pass's own code raised it, to say that it lacks something. Torch says the same of a wrong call."""
    last = error.__traceback__
    while last and last.tb_next and last.tb_next.tb_frame.f_code is not torch._check.__code__:
        last = last.tb_next
    if last is None or "torch" in Path((code := last.tb_frame.f_code).co_filename).parts:
        return False
    on_purpose = last.tb_next is not None or dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return on_purpose and bool(isinstance(error, NotImplementedError) or _UNSUPPORTED.search(str(error)))


def from_exception(
    kind: str, symptom: Symptom, what: str, error: BaseException, check: Check | None = None
) -> Mismatch:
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
    path = [*traceback.extract_tb(error.__traceback__), *(frames if cause is not error else ())]
    said = str(error) if cause is error else f"{error}\n{cause}"
    raised = Raised(type(cause).__name__, said[:6000], tuple((Path(f.filename).name, f.name) for f in path))
    return Mismatch(
        kind, symptom, f"{what} {message}", check or Check(), raised=raised, traceback=text[-6000:], origin=origin
    )
