"""The page, the terminal's table and the exports, from stored results."""

import csv
import io
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from rich.console import Console

from fxlab.findings import formats, listing, tally
from fxlab.findings.records import Excerpt, Moment, Result
from fxlab.judge.outline import GraphOutline, OutlinedNode
from fxlab.reporting import exports, junit, page, terminal
from fxlab.reporting.timeline import HEIGHT, WIDTH, timeline

FORMAT_1 = Path(__file__).parents[1] / "cli/format_1/report.json"
WORST_FIRST = ["wrong", "idle", "off-domain", "half-reached", "right", "unbuildable"]


@pytest.fixture
def report():
    report = formats.read(FORMAT_1)
    finding, ran = report.subjects[0].findings[0], {"ir": "edge", "tried": 9, "judged": 9, "fired": 4, "lines": 2}
    report.subjects = [
        Result("unbuildable", unavailable="it needs a quantizer"),
        Result("right", **ran),
        Result("half-reached", unreached=["passes.py:3: return 1"], **ran),
        Result("off-domain", outside=[replace(finding, subject="off-domain", needs="NaN")], **ran),
        Result("idle", **ran | {"fired": 0}),
        Result("wrong", findings=[replace(finding, subject="wrong")], **ran),
    ]
    return report


def printed(report, width):
    terminal.show(Console(file=(screen := io.StringIO()), width=width, force_terminal=True, color_system=None), report)
    return screen.getvalue()


def test_every_table_is_worst_first(report):
    rows = csv.DictReader(io.StringIO(exports.WRITERS["csv"](exports.of_check(report))))
    assert [row["Subject"] for row in rows] == WORST_FIRST
    assert re.findall(r'<td class="name"><a [^>]*>([^<]*)', page.render(report)) == WORST_FIRST
    assert re.findall(r"^([a-z-]+) .* (?:FAILED|inconclusive|ok|skipped) *$", printed(report, 80), re.M) == WORST_FIRST


def test_a_finding_outside_the_domain_is_listed_apart_and_fails_nothing(report):
    report.subjects = [report.subjects[3]]
    message = report.subjects[0].outside[0].message
    html, screen = page.render(report), printed(report, 200)
    assert "no new findings" in html.replace("</span>", "") and "with NaN" in html.partition("Outside the domain")[2]
    assert "New findings" not in screen and screen.count(message) == 1 and "Outside the domain" in screen
    (row,) = csv.DictReader(io.StringIO(exports.WRITERS["csv"](exports.of_check(report))))
    assert (row["Verdict"], row["New"], row["Off domain"]) == ("ok", "0", "1") and message in row["Worst off domain"]
    suite = ElementTree.fromstring(junit.render(report).encode()).find("testsuite")
    assert suite.get("failures") == "0" and "it needs NaN" in suite.find("testcase/system-out").text


def test_each_of_300_subjects_takes_one_line_of_the_terminal(report):
    report.subjects = [replace(r, subject=f"{r.subject}{n}") for n in range(50) for r in report.subjects[:3] * 2]
    lines = printed(report, 100).splitlines()
    assert len(lines) < 310 and max(map(len, lines)) <= 100
    assert sum("it needs a quantizer" in line for line in lines) == 100 and "200 ok, 100 skipped" in lines[-1]


def test_every_link_of_the_page_leads_somewhere(report):
    html = page.render(report)
    links, targets = re.findall(r'href="#([^"]*)"', html), re.findall(r' id="([^"]*)"', html)
    assert len(set(links)) == 8 and set(links) <= set(targets) and len(set(targets)) == len(targets)


def test_a_users_text_stays_text(report):
    def markup(text):
        node = OutlinedNode(text, "call_function", text, text, text, [text], changed=True, diverges=True)
        words = dict.fromkeys(("subject", "message", "source", "script", "diff", "traceback", "path", "node"), text)
        found = replace(finding, before=GraphOutline([node, node]), after=GraphOutline([node]), **words)
        result = Result(text, findings=[found], outside=[replace(found, needs=text)], ir=text, lines=1)
        result.source, result.errors = [Excerpt(text, 1, text, [1])], {text: text}
        report.subjects = [result, Result(text, unavailable=text)]
        seen, parser = [], HTMLParser()
        parser.handle_starttag = lambda tag, attributes: seen.append((tag, [name for name, _ in attributes]))
        parser.feed(html := page.render(report))
        assert "\u202e" not in html and html.encode()
        return seen

    finding = report.subjects[-1].findings[0]
    assert markup("\"' onload=x></title></svg></pre><script>%s{{ 7 * 7 }}\u202e\ud800") == markup("plain")


def test_the_plots_add_up_the_subjects():
    first, second = Result("a", lines=10), Result("b", lines=30)
    first.history, second.history = [Moment(10, 0, 10), Moment(40, 1, 10)], [Moment(20, 1, 10)]
    drawn = timeline([first, second], 100)
    corners = [re.findall(r"H(\d+)V(\d+)", plot.path) for plot in drawn.plots]
    shares = [[(round(int(x) / WIDTH, 1), round(1 - int(y) / HEIGHT, 2)) for x, y in each] for each in corners]
    assert shares == [[(0.1, 0), (0.2, 0.5), (0.4, 1)], [(0.1, 0.25), (0.2, 0.5), (0.4, 0.5)]]
    assert "added nothing" in drawn.caption and "may show more" in timeline([first, second], 50).caption


def batch(folder, text, *unreached):
    spelled = [f"{folder}/p.py:{number}: {text.splitlines()[number - 1]}" for number in unreached]
    return Result("p", lines=3, unreached=spelled, source=[Excerpt(f"{folder}/p.py", 1, text, [1, 2, 3])])


def test_reached_lines_add_up_over_machines():
    result = Result("p")
    tally.merge(result, batch("/here", "a\nb\nc", 2, 3))
    tally.merge(result, batch("/there", "a\nb\nc", 1, 3))
    assert [line.reached for line in listing.marked_source(result)[0][1]] == [True, True, False]
