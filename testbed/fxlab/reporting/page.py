"""A check as one HTML page that needs no other file."""

import jinja2

from fxlab.findings.formats import Report
from fxlab.reporting import text
from fxlab.reporting.terminal import clock


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fxlab.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    findings = text.worst_first(report.subjects)
    template = environment.get_template("check.html.j2")
    return template.render(run=report.run, results=report.subjects, findings=findings, text=text, clock=clock)
