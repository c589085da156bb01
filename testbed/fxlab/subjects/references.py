"""What the text that names a subject stands for. Importing this costs no torch."""

from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path

from fxlab import extras, plugins
from fxlab.errors import UsageError
from fxlab.subjects.names import BUILTIN_SUBJECTS


def is_package(text: str) -> bool:
    """Whether it stands for every pass in a package, a module or a file."""
    if ":" in text or text in BUILTIN_SUBJECTS:
        return False
    top = text.partition(".")[0]
    is_here = top.isidentifier() and (Path(top).is_dir() or Path(f"{top}.py").is_file() or find_spec(top) is not None)
    return text.endswith(".py") or (is_here and all(part.isidentifier() for part in text.split(".")))


def check_subject(text: str) -> None:
    if (package := text.partition(".")[0]) in plugins.built_in("hosts") and ".py" not in text:
        extras.require(package, text)
    if ":" not in text and text not in BUILTIN_SUBJECTS and not is_package(text):
        near = "".join(f" Did you mean {match}?" for match in get_close_matches(text, BUILTIN_SUBJECTS, 1))
        raise UsageError(
            f"unknown subject {text!r}.{near} Give a built-in name (`fxlab check --list`), a package, "
            "package.module:name or path/to/file.py:name."
        )
