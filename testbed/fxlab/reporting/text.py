"""Findings and results in words."""

import textwrap
from collections.abc import Callable

from fxlab.engine.results import Finding, Result


def printable(text: str) -> str:
    """Text from a pass can't send control codes to the terminal."""
    return "".join(char if char.isprintable() or char in "\n\t" else "?" for char in text)


def _sizes(shapes: list[list[int]]) -> str:
    return ", ".join(str(tuple(shape)) for shape in shapes) or "no inputs"


def facts(finding: Finding) -> dict[str, str]:
    versions = ", ".join(f"{name} {version}" for name, version in finding.versions.items())
    error = "not finite, or in an integer" if finding.error is None else f"{finding.error:.3g}"
    rows = {
        "Guilty pass": finding.guilty,
        "First diverging node": finding.node,
        "Error": None if finding.tolerance is None else f"{error} (tolerance {finding.tolerance:.3g})",
        "Sizes": f"traced at {_sizes(finding.traced_sizes)}; run at {_sizes(finding.run_sizes)}",
        "Found with": f"seed {finding.seed}, IR {finding.ir}, device {finding.device}; {versions}",
        "Reproducer": finding.path,
    }
    return {label: value for label, value in rows.items() if value}


def describe(finding: Finding) -> str:
    sections = {"Program": finding.source, "Graph diff": finding.diff, "Traceback": finding.traceback}
    parts = [f"{finding.subject}: {finding.kind}: {finding.message}"]
    parts += [f"{title}:\n{textwrap.indent(text.rstrip(), '    ')}" for title, text in sections.items() if text]
    parts.append("\n".join(f"{label}: {value}" for label, value in facts(finding).items()))
    return printable("\n\n".join(parts))


def verdict(result: Result) -> str:
    if result.unavailable:
        return "skipped"
    return "FAILED" if result.findings else "inconclusive" if result.inconclusive else "ok"


def notes(result: Result, most: int | None = None) -> list[str]:
    """Why programs, or the whole subject, went unjudged."""
    lines = [text for text in (result.unavailable, result.inconclusive) if text]
    reasons = (result.skipped + result.blamed_on_capture).most_common(most)
    return [*map(printable, lines), *(printable(f"{count} of {result.tried}: {reason}") for reason, count in reasons)]


def summary(result: Result) -> str:
    sketches = f" (and {result.sketched} sketches)" if result.sketched else ""
    return (
        f"{result.subject}: {result.tried} programs{sketches}, fired on {result.fired}, "
        f"{result.skipped.total()} skipped, {result.unstable} unstable, "
        f"{result.blamed_on_capture.total()} blamed on capture, "
        f"{result.outside_contract} outside its contract, {result.known.total()} known, {len(result.findings)} new"
    )


COLUMNS: dict[str, Callable[[Result], int]] = {
    "Tried": lambda result: result.tried,
    "Fired": lambda result: result.fired,
    "Skipped": lambda result: result.skipped.total(),
    "Capture": lambda result: result.blamed_on_capture.total(),
    "Unstable": lambda result: result.unstable,
    "Outside": lambda result: result.outside_contract,
    "Known": lambda result: len(result.known),
    "New": lambda result: len(result.findings),
}
