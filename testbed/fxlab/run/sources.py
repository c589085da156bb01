"""The code that a job's verdicts depend on, so that a resumed run or a worker can tell that it has other code."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from fxlab.scripts.spelling import is_installed
from fxlab.search.plan import Plan
from fxlab.subjects.identity import code_owner

_IMPORT = re.compile(rb"^\s*(?:from|import) .*", re.MULTILINE)
_NOT_THE_USERS = ("fxlab", "fxgen", "__main__", "__mp_main__")


def _loaded_files(plans: Iterable[Plan]) -> Iterator[Path]:
    """The user's modules, and those of installed passes."""
    homes = {code_owner(given).__module__ for plan in plans if not plan.skipped for given in plan.subject.passes}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        is_users = isinstance(file, str) and not is_installed(file) and name.partition(".")[0] not in _NOT_THE_USERS
        if file and (is_users or name in homes) and os.path.isfile(file):
            yield Path(file).resolve()


def digest_of(file: str | Path) -> str:
    """Empty for a file that has gone."""
    if not os.path.isfile(file):
        return ""
    return hashlib.sha256(Path(file).read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]


def sources_of(plans: Iterable[Plan]) -> dict[str, str]:
    """A digest for each file. A pass may import a neighbour only once it runs, so those are included."""
    waiting, files = list(_loaded_files(plans)), set[Path]()
    while waiting:
        if (file := waiting.pop()) not in files:
            files.add(file)
            names = {word.decode() for word in re.findall(rb"\w+", b" ".join(_IMPORT.findall(file.read_bytes())))}
            neighbours = () if is_installed(str(file)) else (file.with_name(f"{name}.py") for name in names)
            waiting += filter(os.path.isfile, neighbours)
    return {str(file).removeprefix(os.getcwd() + os.sep): digest_of(file) for file in sorted(files)}
