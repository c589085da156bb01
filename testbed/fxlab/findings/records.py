"""Findings and results: plain data, stored as JSON. Importing this costs no torch.

A field that was added after the format's first release has a default, so that an older file still opens.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StrictInt

from fxlab.findings.causes import Cause
from fxlab.findings.scope import Scope
from fxlab.judge.outline import GraphOutline
from fxlab.judge.verdict import NO_KERNEL

Count = Annotated[StrictInt, Field(ge=0)]
Amount = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]
Seconds = Annotated[dict[str, Amount], AfterValidator(Counter)]

NO_EFFECT = "results that don't depend on the rewrite"  # as when it is in dead code


def _no_seconds() -> Any:
    return Counter()


@dataclass
class Finding:
    """One distinct cause of failure, with the smallest program found for it."""

    id: str
    subject: str
    kind: str
    message: str
    source: str  # the program's classes
    script: str  # a reproducer that needs only torch and the pass
    operators: Count
    ir: str
    device: str
    seed: StrictInt
    versions: dict[str, str]
    traced_sizes: list[list[StrictInt]]
    run_sizes: list[list[StrictInt]]
    error: Amount | None = None
    tolerance: Amount | None = None
    diff: str = ""
    node: str | None = None  # the first node whose result differs from the untouched graph's
    guilty: str | None = None  # which of a list of passes
    traceback: str = ""
    path: str = ""  # where the script was written
    cause: Cause = field(default_factory=lambda: Cause("", "", [], []))  # private: tells findings apart
    replay: dict[str, Any] = field(default_factory=dict)  # private: the program, its calls and the options
    inputs: list[str] = field(default_factory=list)  # a line about each, on the call that fails
    intermittent: str = ""  # how often it repeated, if not always
    caveat: str = ""  # why the script is no full reproducer, if it isn't
    needs: str = ""  # what it needs from outside the subject's domain, if anything
    before: GraphOutline | None = None  # the graph that the pass was given
    after: GraphOutline | None = None
    test: str = ""  # a short regression test, if one could be written
    exemption: str = ""  # the name of the one that lists it apart
    origin: str = ""  # the source of the program that it was shrunk from


@dataclass
class Excerpt:
    """Consecutive lines of a pass's source."""

    file: str
    first: Count  # the number of its first line
    text: str
    runnable: list[Count]  # the numbers of the lines that a program could reach


@dataclass
class Moment:
    """How far a check had got with one subject."""

    seconds: Amount  # since the run began
    findings: Count
    reached: Count  # lines


@dataclass
class Contribution:
    """Of one source of programs."""

    programs: Count = 0  # sketches included
    seconds: Amount = 0.0  # with the shrinking of its failures
    new_lines: Count = 0  # of the pass, which it was the first to reach
    findings: Count = 0


@dataclass
class Controls:
    """Results of the subject that were spoilt on purpose, and then judged like any other."""

    tried: Count = 0
    refuted: Count = 0
    let_through: Counter[str] = field(default_factory=Counter)  # the others, by what let them pass

    def show_nothing(self, must_fire: bool) -> bool:
        """A rewrite that has no effect says nothing against the contract, as long as others have one."""
        telling = self.tried - self.let_through[NO_EFFECT]
        return 2 * self.refuted < telling or (must_fire and self.tried > 0 and not telling)


@dataclass
class Result:
    """What a check of one subject came to."""

    subject: str
    tried: Count = 0
    fired: Count = 0  # among the judged programs, less those that were exempted or outside the precondition
    judged: Count = 0
    unstable: Count = 0
    outside_contract: Count = 0  # failures that are no defect
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    blamed_on_capture: Counter[str] = field(default_factory=Counter)  # by reason
    known: Counter[str] = field(default_factory=Counter)  # by known finding
    findings: list[Finding] = field(default_factory=list)  # worst first
    models: list[str] = field(default_factory=list)  # the real models among the programs
    seconds: Seconds = field(default_factory=_no_seconds)  # CPU, by stage
    unavailable: str | None = None  # why the subject couldn't be run at all
    errors: dict[str, str] = field(default_factory=dict)  # in fxlab itself: a traceback for each
    unreported: Count = 0  # failures that such an error kept from becoming findings
    sketched: Count = 0  # programs screened on a sketch of the IR; they count in nothing else
    opaque: Count = 0  # judged programs on which there is no telling whether it fired
    elements: Count = 0  # in eager's results
    elements_judged: Count = 0
    less_accurate: Count = 0  # programs on which the graph lost accuracy, on extreme values only
    lines: Count = 0  # of the pass; 0 if they couldn't be watched
    unreached: list[str] = field(default_factory=list)  # "file:line: source"
    accepted: Counter[str] = field(default_factory=Counter)  # by finding in the baseline
    no_longer_shown: list[str] = field(default_factory=list)  # findings in the baseline
    notices: list[str] = field(default_factory=list)  # about stored findings that were passed over
    min_fired: Count = 1
    ir: str = ""  # those that its programs were captured in
    frontier: str = ""  # how far the search got into a pass that never fired
    outside: list[Finding] = field(default_factory=list)  # failures that need something outside the subject's domain
    source: list[Excerpt] = field(default_factory=list)  # only the command fills in this and the history
    history: list[Moment] = field(default_factory=list)  # each change in its findings or its reached lines
    failed: Count = 0  # those of the firings that showed a finding, be it new, accepted or known
    outside_precondition: Count = 0  # firings
    exemptions: Counter[str] = field(default_factory=Counter)  # on how many programs each was used, by name
    controls: Controls = field(default_factory=Controls)
    scope: Scope = field(default_factory=Scope)
    guessed: list[str] = field(default_factory=list)  # the IRs that were tried, if none was given
    lost_rewrites: list[str] = field(default_factory=list)  # harmless changes that keep the pass from firing
    fired_on_sketches: Count = 0  # and was right there
    stopped: str = ""  # why the search gave up before its budget was spent
    sources: dict[str, Contribution] = field(default_factory=dict)

    @property
    def reached(self) -> int:
        return max(self.lines - len(self.unreached), 0)

    @property
    def judged_share(self) -> float:
        """Of the elements in eager's results, those that the graph's were held against."""
        return self.elements_judged / self.elements if self.elements else float(self.judged > 0)

    def _excuses(self) -> list[str]:
        counts = {
            "outside its precondition": self.outside_precondition,
            **{f"under the exemption {name}": count for name, count in self.exemptions.items()},
            **{f"with the accepted finding {name}": count for name, count in self.accepted.items()},
            **{f"with the known finding {name}": count for name, count in self.known.items()},
        }
        has_fired = self.outside_precondition or self.outside_contract or self.failed
        return [f"{count} {excuse}" for excuse, count in counts.items() if count and has_fired]

    @property
    def inconclusive(self) -> str | None:
        """Why the lack of a finding shows nothing, if so."""
        if self.findings or self.unavailable:
            return None
        if self.unreported:
            return f"it failed on {self.unreported} programs, and an error in fxlab lost the findings"
        if self.stopped or not self.tried:
            return self.stopped or "the budget ended before it got a program"
        if 2 * self.judged < self.tried:
            reasons = (self.skipped + self.blamed_on_capture).most_common(1)
            return f"only {self.judged} of {self.tried} programs could be judged" + "".join(
                f" ({count}: {reason})" for reason, count in reasons
            )
        # An accepted or known finding that shows proves that the check can fail, and keeps the verdict from being ok.
        has_failed = bool(self.accepted or self.known)
        if self.controls.show_nothing(self.min_fired > 0 and not has_failed):
            passed, reasons = self.controls.let_through.total(), self.controls.let_through.most_common(3)
            return (
                f"{passed} of {self.controls.tried} results that were spoilt on purpose passed too, through "
                + " and ".join(reason for reason, _ in reasons)
            )
        # A backend that fxlab can't see into is given the benefit of the doubt, once.
        if max(right := self.fired - self.failed, min(self.opaque, 1), has_failed) >= self.min_fired:
            return None
        if excused := self._excuses():
            return f"{right or 'none'} of its firings count, and {self.min_fired} must: {', '.join(excused)}"
        if unrunnable := next((reason for reason in self.skipped if reason.startswith(NO_KERNEL)), None):
            return f"its rewrites couldn't be judged, since {unrunnable}"
        if self.opaque:
            return (
                f"it was seen to fire on {self.fired} programs, not {self.min_fired}: fxlab can't see into a callable"
            )
        if self.fired:
            return f"it fired on only {self.fired} of {self.tried} programs, and {self.min_fired} are demanded"
        return f"it never fired on {self.tried} programs" + f"; {self.frontier}" * bool(self.frontier)
