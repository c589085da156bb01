"""Findings and results in words."""

import math
import textwrap
from collections.abc import Iterable

from fxlab.findings.records import Finding, Result

MOST_LINES = 12


def printable(text: str) -> str:
    """Text from a pass can't send control codes to the terminal."""
    return "".join(char if char.isprintable() or char in "\n\t" else "?" for char in text)


def _sizes(shapes: list[list[int]]) -> str:
    return ", ".join(str(tuple(shape)) for shape in shapes) or "no inputs"


def facts(finding: Finding) -> dict[str, str]:
    versions = ", ".join(f"{name} {version}" for name, version in finding.versions.items())
    error = "not finite, or in an integer" if finding.error is None else f"{finding.error:.3g}"
    rows = {
        "Outside the domain": finding.needs and f"it needs {finding.needs}, so it doesn't fail the check",
        "Exemption": finding.exemption and f"{finding.exemption}, which `also` turns off",
        "Intermittent": finding.intermittent and f"the failure is nondeterministic; {finding.intermittent}",
        "Guilty pass": finding.guilty,
        "First diverging node": finding.node,
        "Error": None if finding.tolerance is None else f"{error} (tolerance {finding.tolerance:.3g})",
        "Sizes": f"traced at {_sizes(finding.traced_sizes)}; run at {_sizes(finding.run_sizes)}",
        "Found with": f"seed {finding.seed}, IR {finding.ir}, device {finding.device}; {versions}",
        "Source of the program": finding.origin,
        "Reproducer": finding.path,
        "About the reproducer": finding.caveat,
    }
    return {label: value for label, value in rows.items() if value}


def describe(finding: Finding) -> str:
    sections = {
        "Program": finding.source,
        "Inputs": "\n".join(finding.inputs),
        "Graph diff": finding.diff,
        "Traceback": finding.traceback,
        "Regression test": finding.test,
    }
    parts = [f"{finding.subject}: {finding.kind}: {finding.message}"]
    parts += [f"{title}:\n{textwrap.indent(text.rstrip(), '    ')}" for title, text in sections.items() if text]
    parts.append("\n".join(f"{label}: {value}" for label, value in facts(finding).items()))
    return printable("\n\n".join(parts))


def worst_first(results: Iterable[Result]) -> list[Finding]:
    return sorted((found for result in results for found in result.findings), key=lambda found: found.cause.severity)


def verdict(result: Result) -> str:
    if result.unavailable:
        return "skipped"
    if result.findings or result.inconclusive:
        return "FAILED" if result.findings else "inconclusive"
    return "known defects" if result.known else "accepted defects" if result.accepted else "ok"


def notes(result: Result, most: int | None = None) -> list[str]:
    """Why programs, or the whole subject, went unjudged."""
    lines = [text for text in (result.unavailable, result.inconclusive, *result.notices) if text]
    reasons = (result.skipped + result.blamed_on_capture).most_common(most)
    return [*map(printable, lines), *(printable(f"{count} of {result.tried}: {reason}") for reason, count in reasons)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def judged_percent(result: Result) -> str:
    """Rounded down, so that 100% means all."""
    return f"{math.floor(1000 * result.judged_share) / 10:g}%"


def grounds(result: Result) -> list[str]:
    lines = []
    if len(result.guessed) > 1:
        kept = f"it fires on {result.ir}" if result.fired or result.findings else "it fired on none"
        lines.append(f"no IR was given, so {', '.join(result.guessed)} were tried, and {kept}")
    if result.elements and not result.findings:
        right = result.fired - result.failed
        firings = "1 firing was" if right == 1 else f"{right} firings were"
        lines.append(f"{firings} judged, and so were {judged_percent(result)} of the results' elements")
    if result.fired_on_sketches and not result.findings:
        lines.append(f"it was also right in {counted(result.fired_on_sketches, 'firing')} on sketches")
    if result.judged and not result.findings:
        lines += result.scope.lines()
    if (controls := result.controls).tried and not result.findings:
        lines.append(f"the check refuted {controls.refuted} of {counted(controls.tried, 'result')} spoilt on purpose")
    lines += result.scope.examples + result.lost_rewrites
    if result.outside_precondition:
        lines.append(f"{counted(result.outside_precondition, 'firing')} outside its precondition didn't count")
    lines += [f"the exemption {name} applied to {counted(n, 'program')}" for name, n in result.exemptions.items()]
    if result.opaque:
        programs = counted(result.opaque, "program")
        lines.append(f"on {programs} it gave a callable, so fxlab can't see whether it rewrote anything")
    if result.less_accurate:
        lines.append(
            f"on {counted(result.less_accurate, 'program')} its graph was far less accurate, on extreme values only"
        )
    lines += [
        f"the accepted finding {name} showed on {counted(count, 'program')}" for name, count in result.accepted.items()
    ]
    lines += [
        f"the accepted finding {name} no longer shows: take it out of the baseline" for name in result.no_longer_shown
    ]
    return list(map(printable, lines))


def headline(finding: Finding) -> str:
    needs = f"with {finding.needs}: " * bool(finding.needs)
    return printable(f"{needs}{finding.kind}: {finding.message}".partition("\n")[0])


def reach(result: Result, most_lines: int | None) -> list[str]:
    lines = []
    if result.unreached:
        shown = result.unreached[:most_lines]
        lines.append(f"no program reached {len(result.unreached)} of its {result.lines} lines{':' * bool(shown)}")
        lines += [f"    {line}" for line in shown]
        lines += [f"    and {len(result.unreached) - len(shown)} more"] * (0 < len(shown) < len(result.unreached))
    elif result.lines:
        lines.append(
            f"all of its {result.lines} lines were reached" if result.lines > 1 else "its one line was reached"
        )
    return list(map(printable, lines))


def by_source(result: Result) -> list[str]:
    """The costliest first."""
    return [
        f"{printable(name)}: {counted(each.programs, 'program')} in {each.seconds:.1f} s, "
        f"{counted(each.new_lines, 'new line')}, {counted(each.findings, 'finding')}"
        for name, each in sorted(result.sources.items(), key=lambda item: -item[1].seconds)
    ]


def evidence(result: Result, most_lines: int | None = MOST_LINES) -> list[str]:
    """What a verdict rests on, and what it leaves out."""
    outside = [f"outside its domain, {headline(found)}" for found in result.outside]
    return [*grounds(result), *outside, *reach(result, most_lines)]


def summary(result: Result) -> str:
    accepted = f"{result.accepted.total()} accepted, " if result.accepted else ""
    sketches = f" (and {result.sketched} sketches)" if result.sketched else ""
    return (
        f"{result.subject}: {result.tried} programs{sketches}, fired on {result.fired}, "
        f"{result.skipped.total()} skipped, {result.unstable} unstable, "
        f"{result.blamed_on_capture.total()} blamed on capture, "
        f"{result.outside_contract} outside its contract, {result.known.total()} known, "
        f"{accepted}{len(result.findings)} new"
    )
