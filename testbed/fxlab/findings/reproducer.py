"""A finding's script. It is run once, in a clean process, before it is called a reproducer."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from fxlab.errors import first_line
from fxlab.findings.store import SCRIPT_HEADER
from fxlab.judge.case import Case
from fxlab.judge.verdict import Verdict
from fxlab.oracles.mismatch import Mismatch, Symptom
from fxlab.scripts import clean_room
from fxlab.scripts.clean_room import Ending
from fxlab.scripts.privacy import TooManySettings, about_settings, needless
from fxlab.scripts.script import Script, comment
from fxlab.subjects.pass_script import with_produced_graph
from fxlab.subjects.subject import Subject

Lines = Callable[[Script], list[str]]
_EMBEDDED = (
    "The pass couldn't be rebuilt as it was during the check, so the script holds the graph that it produced. "
    "It will fail even once the pass is fixed."
)
_OUTSIDE = "The failure is outside the pass's domain, so fxlab hasn't tried this script."


class Reproducer(NamedTuple):
    script: str
    caveat: str = ""
    kept: frozenset[str] = frozenset()  # the places of the settings that it holds
    omitted: frozenset[str] = frozenset()


class _Draft(NamedTuple):
    text: str
    missing: list[str]  # what couldn't be put in it
    settings: list[str]  # the places of the user's data in it


def _shows(mismatch: Mismatch, ending: Ending) -> bool:
    contained = mismatch.raised is None or mismatch.raised.type in ("SystemExit", "MemoryError")
    return ending.in_the_test and ("AssertionError" if contained else mismatch.raised.type) in ending.names  # type: ignore[union-attr]


class _Attempts:
    def __init__(self, name: str, case: Case, verdict: Verdict) -> None:
        assert verdict.mismatch is not None
        self.case, self.verdict, self.mismatch = case, verdict, verdict.mismatch
        self.summary = f"{name}: {self.mismatch.kind}: {self.mismatch.message}"
        self.trouble = ""  # what was wrong with the first attempt
        self.forks = case.device == "cpu"  # a fork can't start CUDA

    def write(self, lines: Lines, caveat: str = "", tries: int = 1, omitted: Collection[str] = ()) -> _Draft:
        script = Script(self.case, self.verdict, omitted)
        body = lines(script)
        notes = (self.summary, caveat, about_settings(script.speller))
        heading = "\n#\n".join([SCRIPT_HEADER, *(comment(text) for text in notes if text)])
        return _Draft(script.text(heading, body, tries), script.missing, list(script.speller.kept))

    def _ending(self, draft: _Draft) -> Ending:
        patience = self.mismatch.details or 0 if self.mismatch.symptom is Symptom.FATAL else 0
        ending = Ending([]) if draft.missing else clean_room.run(draft.text, patience, self.forks)
        return ending._replace(message=re.sub(r"0x[0-9a-f]+|fxlab-\w+", "", ending.message))

    def _needless(self, write: Callable[..., _Draft], whole: _Draft, ending: Ending) -> set[str]:
        """Those of the pass's settings that the same failure doesn't need."""
        is_steady = cache(lambda: self._ending(whole) == ending)

        def fails_alike(omitted: Collection[str]) -> bool:
            now = self._ending(write(omitted))
            return now == ending or (now.names == ending.names and not is_steady())

        return needless(lambda omitted: write(omitted).settings, fails_alike)

    def checked(self, lines: Lines, caveat: str = "", tries: int = 1) -> Reproducer | None:
        write = partial(self.write, lines, caveat, tries)
        try:
            ending = self._ending(draft := write())
            if self.forks and ending.names not in ([], [clean_room.PASSES]) and not _shows(self.mismatch, ending):
                self.forks = False  # some modules can't be imported twice in a process
                ending = self._ending(draft)
            if _shows(self.mismatch, ending):
                omitted = self._needless(write, draft, ending) if draft.settings else set()
                draft = write(omitted) if omitted else draft
                return Reproducer(draft.text, caveat, frozenset(draft.settings), frozenset(omitted))
        except TooManySettings:
            self.trouble = "it needs too many of the pass's settings to tell them from the others"
            return None
        except Exception as error:
            self.trouble = self.trouble or f"fxlab failed to write or run it ({first_line(error)})"
            return None
        found = "it passed" if ending.names == [clean_room.PASSES] else f"it ended with {''.join(ending.names[:1])}"
        missing = "".join(f"{name} has no source" for name in draft.missing[:1])
        self.trouble = self.trouble or missing or f"in a new process {found}"
        return None

    def last_resort(self, lines: Lines) -> Reproducer:
        """A script to finish by hand. It never passes as it stands."""
        caveat = f"The script doesn't show the failure by itself: {self.trouble}."
        ending = f"raise AssertionError({caveat + ' Set up what the pass needs, and delete this line.'!r})"
        try:
            write = partial(self.write, lambda script: [*lines(script), ending], caveat, 1)
            return Reproducer(write(write().settings).text, caveat)
        except Exception:
            heading = "\n#\n".join([SCRIPT_HEADER, comment(self.summary), comment(caveat)])
            return Reproducer(f"{heading}\n{self.case.program.source(self.case.device)}\n\n{ending}\n", caveat)


def reproducer(subject: Subject, case: Case, verdict: Verdict, tries: int = 1) -> Reproducer:
    attempts = _Attempts(subject.name, case, verdict)
    # Nobody need act on a failure outside the domain.
    if attempts.mismatch.needs and not (draft := attempts.write(subject.script, _OUTSIDE)).settings:
        return Reproducer(draft.text, _OUTSIDE)
    if found := attempts.checked(subject.script, tries=tries):
        return found
    # A graph may keep something of its first call where no oracle looks, as one that folds lazily does.
    if verdict.calls and case.example not in verdict.calls:
        longer = _Attempts(subject.name, case, replace(verdict, calls=[case.example, *verdict.calls]))
        if found := longer.checked(subject.script, tries=tries):
            return found
    can_embed = verdict.explanation.produced and verdict.calls and not case.ir.hosted
    return (can_embed and attempts.checked(with_produced_graph, _EMBEDDED)) or attempts.last_resort(subject.script)
