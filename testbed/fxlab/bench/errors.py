"""What can go wrong, each with a message of one line."""

from fxlab.errors import UsageError


class NoBenchmarks(UsageError):
    """The file or folder is readable, but holds something other than benchmark results."""


class WrongResult(AssertionError):
    """A contender's result differs from eager's, so its time means nothing."""


class Unavailable(Exception):
    """A contender or workload can't run here: a package or a part of torch is missing."""


def one_line(error: BaseException) -> str:
    text = " ".join(str(error).split())
    if not isinstance(error, (UsageError, WrongResult, Unavailable)):
        text = f"{type(error).__name__}: {text}"
    return text if len(text) <= 300 else text[:299] + "…"
