"""A check as one HTML page that needs no other file, and runs no script."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import jinja2

from fxlab.findings.formats import Report
from fxlab.findings.listing import ListedLine, marked_source
from fxlab.reporting import drawing, overview, text, timeline
from fxlab.reporting.terminal import clock


def _shown(value: object) -> object:
    """Invisible characters in a user's text could reorder the page's own."""
    return text.printable(value) if type(value) is str and not value.isprintable() else value


def _runs_of(lines: Sequence[ListedLine]) -> Iterator[tuple[bool | None, str]]:
    """Neighbouring lines with one mark are one element, since a package has tens of thousands of lines."""
    for reached, run in groupby(lines, lambda line: line.reached):
        yield reached, "".join(f" {'✗' if reached is False else ' '}{line.number:5}  {line.text}\n" for line in run)


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fxlab.reporting"),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    results = overview.ranked(report.subjects)
    findings, outside = text.worst_first(results), overview.off_domain(results)
    # A link's target is a number, since a name is the user's text.
    anchors = {id(result): f"subject-{number}" for number, result in enumerate(results, 1)}
    anchors |= {id(finding): f"finding-{number}" for number, finding in enumerate([*findings, *outside], 1)}
    environment.globals |= {"text": text, "overview": overview, "drawing": drawing, "timeline": timeline}
    environment.globals |= {"clock": clock, "marked_source": marked_source, "runs_of": _runs_of}
    environment.globals["anchor"] = lambda record: anchors[id(record)]
    template = environment.get_template("check.html.j2")
    return template.render(run=report.run, results=results, findings=findings, outside=outside)
