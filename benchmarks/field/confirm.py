"""Runs each published script in a clean process, and says whether the installed package still has its bug.

python -m benchmarks.field.confirm [FOLDER]...
"""

from typing import Annotated

import typer

from benchmarks.field.bugs import bugs_of
from fxlab.scripts import clean_room

_BROKEN = ("ImportError", "ModuleNotFoundError", "NameError", "SyntaxError")


def shows(bug):
    """A script ends with an AssertionError, from which it may chain what the pass raised."""
    ending = clean_room.ending_of(bug.script.read_text(encoding="utf-8"))
    return ending[0] == "AssertionError" and not set(ending) & set(_BROKEN)


def main(
    names: Annotated[list[str] | None, typer.Argument(help="In reports/findings/. Default: all.")] = None,
):
    gone = 0
    for name in names or ["*"]:
        if not (bugs := bugs_of(name)):
            raise typer.BadParameter(f"reports/findings/{name} has no scripts")
        for bug in bugs:
            gone += not (is_shown := shows(bug))
            print(f"{bug.script.parent.name}/{bug.script.name}: {'shows' if is_shown else 'does not show'}", flush=True)
    raise typer.Exit(bool(gone))


if __name__ == "__main__":
    typer.run(main)
