"""The table of a check's subjects, for the terminal, the page and the exports alike."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from fxlab.findings.records import Finding, Result
from fxlab.reporting.text import headline, printable, verdict

_WORST_FIRST = ("FAILED", "inconclusive", "known defects", "accepted defects", "ok", "skipped")
ALWAYS = ("Tried", "Fired", "New")  # a zero in these columns is worth showing

COUNTS: dict[str, Callable[[Result], int]] = {
    "Tried": lambda result: result.tried,
    "Fired": lambda result: result.fired,
    "Skipped": lambda result: result.skipped.total(),
    "Capture": lambda result: result.blamed_on_capture.total(),
    "Unstable": lambda result: result.unstable,
    "Outside": lambda result: result.outside_contract,
    "Known": lambda result: len(result.known),
    "Off domain": lambda result: len(result.outside),
    "New": lambda result: len(result.findings),
}


def ranked(results: Iterable[Result]) -> list[Result]:
    """Worst first: by verdict, then by findings, and then by the share of its lines that went unreached."""

    def badness(result: Result) -> tuple[float, ...]:
        severity = min((finding.cause.severity for finding in result.findings), default=0)
        unreached = len(result.unreached) / max(result.lines, 1)
        return _WORST_FIRST.index(verdict(result)), severity, -len(result.findings), -len(result.outside), -unreached

    return sorted(results, key=badness)


def verdict_counts(results: Iterable[Result]) -> dict[str, int]:
    return Counter(map(verdict, ranked(results)))


def off_domain(results: Iterable[Result]) -> list[Finding]:
    return sorted((found for result in results for found in result.outside), key=lambda found: found.cause.severity)


def why(result: Result) -> str:
    """What is behind a verdict other than "ok", in one line."""
    reason = headline(result.findings[0]) if result.findings else result.unavailable or result.inconclusive
    return " ".join(printable(reason or ", ".join([*result.known, *result.accepted])).split())


def counts_in_use(results: Sequence[Result], names: Iterable[str] = COUNTS) -> dict[str, Callable[[Result], int]]:
    """Less those that are zero in every row."""
    return {name: COUNTS[name] for name in names if name in ALWAYS or any(map(COUNTS[name], results))}
