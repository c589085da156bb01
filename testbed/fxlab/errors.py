"""The exceptions that users see. Importing them costs no torch."""

from typing import Any


class UsageError(ValueError):
    """A wrong call or a broken set-up. The message is one line and names the cause."""


class _Verdict(AssertionError):
    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class Counterexample(_Verdict):
    """The subject differs from eager. From `check_pass`, `result.findings` has a finding for each cause."""


class NeverFired(_Verdict):
    """The check shows nothing: the subject never fired, or under half of its programs could be judged."""


def first_line(error: BaseException, limit: int = 200) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return f"{type(error).__name__}: {lines[0][:limit]}" if lines else type(error).__name__
