"""What the text that names a subject stands for. Importing this costs no torch."""

from importlib.util import find_spec
from pathlib import Path

from fxlab.extras import require_for
from fxlab.subjects.names import BUILTIN_SUBJECTS, check_reference


def is_package(text: str) -> bool:
    """Whether it stands for every pass in a package, a module or a file."""
    if ":" in text or text in BUILTIN_SUBJECTS:
        return False
    top = text.partition(".")[0]
    is_here = top.isidentifier() and (Path(top).is_dir() or Path(f"{top}.py").is_file() or find_spec(top) is not None)
    return text.endswith(".py") or (is_here and all(part.isidentifier() for part in text.split(".")))


def check_subject(text: str) -> None:
    require_for(text)
    if not is_package(text):
        check_reference(text)
