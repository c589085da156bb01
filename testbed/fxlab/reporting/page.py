"""A check as one HTML page that needs no other file."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from fxlab.engine.results import Result
from fxlab.reporting import text


def render(run: Mapping[str, Any], results: Sequence[Result]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fxlab.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    findings = [finding for result in results for finding in result.findings]
    return environment.get_template("check.html.j2").render(run=run, results=results, findings=findings, text=text)
