"""A check as JUnit XML, for a CI system: one test for each subject."""

from xml.etree import ElementTree

from fxlab.findings.formats import Report, Run
from fxlab.findings.records import Result
from fxlab.reporting import text


def _outcome(result: Result, run: Run) -> tuple[str, str, str] | None:
    """The tag, message and body for a subject that didn't pass."""
    if result.findings:
        worst = result.findings[0]
        return "failure", f"{worst.kind}: {worst.message}", "\n\n".join(map(text.describe, result.findings))
    if result.unavailable:
        return "error" if result.subject in run.not_imported else "skipped", result.unavailable, ""
    reason = result.inconclusive if run.finished else "the run was stopped early"
    return ("error", f"inconclusive: {reason}", "") if reason else None


def render(report: Report) -> str:
    suite = ElementTree.Element(
        "testsuite", name="fxlab", tests=str(len(report.subjects)), time=f"{report.run.elapsed:.3f}"
    )
    for result in report.subjects:
        name, seconds = text.printable(result.subject), f"{sum(result.seconds.values()):.3f}"
        test = ElementTree.SubElement(suite, "testcase", classname="fxlab", name=name, time=seconds)
        if outcome := _outcome(result, report.run):
            tag, message, body = outcome
            ElementTree.SubElement(test, tag, message=text.printable(message)).text = body
        said = "\n".join([text.summary(result), *text.evidence(result, None)])
        said = "\n\n".join([said, *map(text.describe, result.outside)])
        ElementTree.SubElement(test, "system-out").text = text.printable(said)
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    (root := ElementTree.Element("testsuites")).append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
