"""The source of a pass, kept with its result so that a page can show which lines ran."""

import ast
import linecache
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from fxlab.findings.records import Excerpt, Result

if TYPE_CHECKING:  # so that a report can be read without torch
    from fxlab.subjects.hints import Hints

_WIDEST_GAP = 3  # lines between two functions that are shown as one piece
_SPELLED = re.compile(r"(?:.*?[/\\])?([^/\\]*?):(\d+): ?(.*)", re.DOTALL)


class ListedLine(NamedTuple):
    number: int
    text: str
    reached: bool | None  # None if it has nothing to run


@lru_cache(maxsize=32)
def _functions(source: str) -> list[range]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # the file has been edited since it was imported
        return []
    definitions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    return [range(node.lineno, (node.end_lineno or node.lineno) + 1) for node in definitions]


def _excerpts_of(file: str, runnable: set[int]) -> Iterator[Excerpt]:
    lines = linecache.getlines(file)
    shown = runnable.union(*(span for span in _functions("".join(lines)) if not runnable.isdisjoint(span)))
    pieces: list[list[int]] = []
    for number in sorted(number for number in shown if number <= len(lines)):
        if not pieces or number > pieces[-1][-1] + _WIDEST_GAP + 1:
            pieces.append([])
        pieces[-1].append(number)
    for piece in pieces:
        text = "".join(lines[piece[0] - 1 : piece[-1]]).removesuffix("\n")
        yield Excerpt(file.removeprefix(os.getcwd() + os.sep), piece[0], text, sorted(runnable.intersection(piece)))


def excerpts(hints: "Hints") -> list[Excerpt]:
    """The functions whose lines a check watches. Those in the pass's own file come first."""
    from fxlab.subjects.purpose import lines_of

    by_file = defaultdict(set)
    for file, number in lines_of(hints):
        by_file[file].add(number)
    home = [fn.__code__.co_filename for fn in hints.functions[:1]]
    files = sorted(by_file, key=lambda file: (file not in home, file))
    return [excerpt for file in files for excerpt in _excerpts_of(file, by_file[file])]


def place_of(unreached: str) -> tuple[str, ...]:
    """An entry of `Result.unreached` without its folder, which differs from one machine of a campaign to the next."""
    match = _SPELLED.fullmatch(unreached)
    return match.groups() if match else (unreached,)


def marked_source(result: Result) -> list[tuple[str, list[ListedLine]]]:
    """Each excerpt's file and lines."""
    unreached, marked = set(map(place_of, result.unreached)), []
    for excerpt in result.source:
        runnable, lines = set(excerpt.runnable), []
        for number, text in enumerate(excerpt.text.split("\n"), excerpt.first):
            reached = place_of(f"{excerpt.file}:{number}: {text.strip()}") not in unreached
            lines.append(ListedLine(number, text, reached if number in runnable else None))
        marked.append((excerpt.file, lines))
    return marked
