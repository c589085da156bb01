"""A finding's script. It is run once, in a clean process, before it is called a reproducer."""

from collections.abc import Callable
from typing import NamedTuple

from fxlab.errors import first_line
from fxlab.findings.store import SCRIPT_HEADER
from fxlab.judge.case import Case
from fxlab.judge.verdict import Verdict
from fxlab.oracles.mismatch import Mismatch, Symptom
from fxlab.scripts import clean_room
from fxlab.scripts.script import Script, comment
from fxlab.subjects.pass_script import with_produced_graph
from fxlab.subjects.subject import Subject

_EMBEDDED = (
    "The pass couldn't be rebuilt as it was during the check, so the script holds the graph that it produced. "
    "It will fail even once the pass is fixed."
)
_OUTSIDE = "The failure is outside the pass's domain, so fxlab hasn't tried this script."


class Reproducer(NamedTuple):
    script: str
    caveat: str = ""


def _shows(mismatch: Mismatch, ending: list[str]) -> bool:
    contained = mismatch.raised is None or mismatch.raised.type in ("SystemExit", "MemoryError")
    return ("AssertionError" if contained else mismatch.raised.type) in ending  # type: ignore[union-attr]


class _Attempts:
    def __init__(self, name: str, case: Case, verdict: Verdict) -> None:
        assert verdict.mismatch is not None
        self.case, self.verdict, self.mismatch = case, verdict, verdict.mismatch
        self.summary = f"{name}: {self.mismatch.kind}: {self.mismatch.message}"
        self.trouble = ""  # what was wrong with the first attempt

    def write(self, lines: Callable[[Script], list[str]], caveat: str = "", tries: int = 1) -> tuple[str, list[str]]:
        """The text, and what couldn't be put in it."""
        script = Script(self.case, self.verdict)
        heading = "\n#\n".join([SCRIPT_HEADER, *(comment(text) for text in (self.summary, caveat) if text)])
        return script.text(heading, lines(script), tries), script.missing

    def checked(self, lines: Callable[[Script], list[str]], caveat: str = "", tries: int = 1) -> Reproducer | None:
        try:
            text, missing = self.write(lines, caveat, tries)
            patience = self.mismatch.details or 0 if self.mismatch.symptom is Symptom.FATAL else 0
            ending = [] if missing else clean_room.ending_of(text, patience)
        except Exception as error:
            self.trouble = self.trouble or f"fxlab failed to write or run it ({first_line(error)})"
            return None
        if _shows(self.mismatch, ending):
            return Reproducer(text, caveat)
        found = "it passed" if ending == [clean_room.PASSES] else f"it ended with {''.join(ending[:1])}"
        self.trouble = self.trouble or (f"{missing[0]} has no source" if missing else f"in a new process {found}")
        return None

    def last_resort(self, lines: Callable[[Script], list[str]]) -> Reproducer:
        """A script to finish by hand. It never passes as it stands."""
        caveat = f"The script doesn't show the failure by itself: {self.trouble}."
        ending = f"raise AssertionError({caveat + ' Set up what the pass needs, and delete this line.'!r})"
        try:
            return Reproducer(self.write(lambda script: [*lines(script), ending], caveat)[0], caveat)
        except Exception:
            heading = "\n#\n".join([SCRIPT_HEADER, comment(self.summary), comment(caveat)])
            return Reproducer(f"{heading}\n{self.case.program.source(self.case.device)}\n\n{ending}\n", caveat)


def reproducer(subject: Subject, case: Case, verdict: Verdict, tries: int = 1) -> Reproducer:
    attempts = _Attempts(subject.name, case, verdict)
    if attempts.mismatch.needs:  # a trial run costs seconds, and nobody need act on this
        return Reproducer(attempts.write(subject.script, _OUTSIDE)[0], _OUTSIDE)
    if found := attempts.checked(subject.script, tries=tries):
        return found
    can_embed = verdict.explanation.produced and verdict.calls and not case.ir.hosted
    return (can_embed and attempts.checked(with_produced_graph, _EMBEDDED)) or attempts.last_resort(subject.script)
