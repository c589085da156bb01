"""What came of watching, and how pytest prints it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from fxlab.findings import tally
from fxlab.findings.records import Result
from fxlab.reporting.text import counted, evidence, printable, summary


@dataclass
class Watched:
    """One pass, in one process."""

    name: str
    named: bool  # by the user, and not only found in a package
    calls: int
    programs: set[str]  # the sources of the graphs that were imported
    lost: Counter[str]  # the graphs that weren't, by reason
    results: list[Result] = field(default_factory=list)  # one for each setup
    problems: set[str] = field(default_factory=set)
    pending: int = 0  # setups whose checks haven't ended


def _add_result(results: list[Result], result: Result) -> None:
    if (
        same := next((each for each in results if (each.subject, each.ir) == (result.subject, result.ir)), None)
    ) is None:
        results.append(result)
        return
    tally.merge(same, result)
    same.findings += result.findings


def _drop_repeats(results: list[Result]) -> None:
    """Another setup, or another worker, finds the same bug."""
    seen = Result("")
    for result in results:
        found, result.findings = result.findings, []
        for finding in found:
            if not tally.is_reported(seen, finding):
                seen.findings.append(finding)
                result.findings.append(finding)
            elif not result.findings:
                result.notices.append("it fails in a way that is shown for another setup")


def merged(parts: Iterable[Watched]) -> list[Watched]:
    """Under xdist, each worker has watched some of a pass's tests."""
    whole: dict[str, Watched] = {}
    for part in parts:
        watched = whole.setdefault(part.name, Watched(part.name, part.named, 0, set(), Counter()))
        watched.calls += part.calls
        watched.programs |= part.programs
        watched.lost += part.lost
        watched.pending += part.pending
        watched.problems |= part.problems
        for result in part.results:
            _add_result(watched.results, result)
    for watched in whole.values():
        _drop_repeats(watched.results)
    return list(whole.values())


def about(watched: Watched) -> Iterator[str]:
    calls, kept = counted(watched.calls, "call"), counted(len(watched.programs), "graph")
    yield f"{watched.name}: {calls}, {kept} kept, {watched.lost.total()} not imported"
    yield from (f"    not imported ({count}): {reason}" for reason, count in watched.lost.most_common())
    yield from (f"    {problem}" for problem in sorted(watched.problems))
    for result in watched.results:
        yield f"    on {result.ir}, {summary(result)}"
        inconclusive = [f"this shows nothing: {result.inconclusive}"] * bool(result.inconclusive)
        errors = [f"an error in fxlab: {error}" for error in result.errors]
        notes = [*inconclusive, *dict.fromkeys(result.notices), *errors, *evidence(result, most_lines=0)[:1]]
        yield from (f"        {note}" for note in notes)


def lines(everything: list[Watched]) -> Iterator[str]:
    for watched in everything:
        if watched.calls:
            yield from map(printable, about(watched))
        elif watched.named:
            yield f"{watched.name}: no test called it, so nothing was checked"
    if idle := sum(not (watched.calls or watched.named) for watched in everything):
        yield f"No test called {idle} of the {len(everything)} passes."
