"""The exceptions that users see. Importing them costs no torch."""

import traceback
from difflib import get_close_matches
from pathlib import Path
from typing import Any


class UsageError(ValueError):
    """A wrong call or a broken set-up. The message is one line and names the cause."""


class Notice(UserWarning):
    """fxlab has passed over something. These are the only warnings that a check lets out."""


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


def did_you_mean(missing: Path) -> str:
    """A sentence that names a file like this one, if there is one."""
    if not missing.parent.is_dir():
        return f" There is no folder {missing.parent}."
    near = get_close_matches(missing.name, [other.name for other in missing.parent.glob("*")], 1)
    return "".join(f" Did you mean {missing.with_name(name)}?" for name in near)


def portable(error: Exception) -> Exception:
    """The error that is being handled, in a form that is sure to survive pickling."""
    if isinstance(error, UsageError):
        return UsageError(str(error))
    plain = RuntimeError(first_line(error))
    plain.add_note(traceback.format_exc())
    return plain
