"""Results as tables and as JUnit XML. Text from a pass stays text in each."""

import csv
import io
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from fxlab import UsageError
from fxlab.bench import results
from fxlab.cli.report import formatted
from fxlab.findings import formats
from fxlab.findings.records import Result
from tests.cli.running import FX, mine

REPORT = Path(__file__).with_name("format_1") / "report.json"
HOSTILE = '=cmd|" /C calc"!A0, 50% of $x_1 & \\input{a} <b>[link](b)\n\x1b\0\ud800'


@pytest.fixture
def check(tmp_path):
    report = formats.read(REPORT)
    report.subjects[0].subject = report.subjects[0].findings[0].message = HOSTILE
    (tmp_path / "report.json").write_text(formats.dumps(report))
    return tmp_path


def test_a_cell_is_never_a_formula(check):
    row, *_ = csv.DictReader(io.StringIO(formatted(check, "csv")))
    assert row["Subject"] == "'" + '=cmd|" /C calc"!A0, 50% of $x_1 & \\input{a} <b>[link](b) ???'
    assert (row["Tried"], row["Verdict"]) == (str(formats.read(REPORT).subjects[0].tried), "FAILED")


def test_markdown_keeps_its_columns(check):
    head, rule, row, *_ = formatted(check, "markdown").splitlines()
    assert head.count("|") == rule.count("|") == row.replace("\\|", "").count("|")
    assert r"\$x\_1 \& \\input\{a\} \<b\>\[link\](b)" in row


def test_latex_keeps_its_columns(check):
    begin, _, head, _, row, *_ = formatted(check, "latex").splitlines()
    assert head.count(" & ") == row.count(" & ") == len(begin.partition("}{")[2].replace("{7cm}", "")) - 2
    assert r"50\% of \$x\_1 \& \textbackslash{}input\{a\} \textless{}b\textgreater{}{[}link{]}" in row


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_latex_compiles_whatever_a_subject_is_called(check):
    report = formats.read(check / "report.json")
    everything = "".join(map(chr, [*range(0x180), 0x3BB, 0x2026, 0x878D, 0x1F600]))
    report.subjects += [Result(name) for name in (everything, "[2pt]", "*", "^^5cinput")]
    (check / "report.json").write_text(formats.dumps(report))
    document = rf"\documentclass{{article}}\begin{{document}}{formatted(check, 'latex')}\end{{document}}"
    (check / "paper.tex").write_text(document, encoding="utf-8")
    tex = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=check, capture_output=True)
    assert tex.returncode == 0, tex.stdout


def test_latex_spells_out_what_its_fonts_lack(check):
    report = formats.read(check / "report.json")
    report.subjects[0].subject = "déjà --λ"
    (check / "report.json").write_text(formats.dumps(report))
    assert r"déjà \mbox{-}-\textless{}U+03BB\textgreater{} &" in formatted(check, "latex")


def test_benchmarks_come_with_their_spreads(tmp_path):
    timings = {"subject": results.Timing(0.002, 0.001, 0.004, 9), "rival": results.Timing(0.008, 0.006, 0.01, 9)}
    rows = [results.Measurement(results.Label("fold", role, 100, "nodes", role=role), t) for role, t in timings.items()]
    (tmp_path / "benchmarks.json").write_text(results.dumps(results.BenchmarkRun(rows, failed={"big": "it raises"})))
    ours, theirs, failed = csv.DictReader(io.StringIO(formatted(tmp_path, "csv")))
    assert [ours[name] for name in ("Median (ms)", "Lower quartile", "Upper quartile")] == ["2", "1", "4"]
    assert [theirs[name] for name in ("Ratio", "Ratio from", "Ratio to")] == ["4", "1.5", "10"]
    assert (failed["Benchmark"], failed["Note"]) == ("big", "failed: it raises")
    with pytest.raises(UsageError, match="takes the results of a check, which"):
        formatted(tmp_path, "junit")


def test_junit_is_well_formed_whatever_a_pass_says(check):
    failure = ElementTree.fromstring(formatted(check, "junit").encode()).find("testsuite/testcase/failure")
    assert "<b>[link](b)" in failure.get("message") and "Program:" in failure.text


def test_a_check_writes_junit_in_which_an_inconclusive_subject_does_not_pass(folder, fxlab):
    assert fxlab("check", *mine("correct", "idle"), *FX, "--jobs", 1, "--budget", 0.1, "--junit").status == 3
    suite = ElementTree.parse(folder / "out/junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["2", "0", "1"]
    assert "never fired" in suite.find("testcase[@name='idle']/error").get("message")
    assert fxlab("report", "out", "--format", "markdown").status == 0
    assert "unknown format 'pdf'" in fxlab("report", "out", "--format", "pdf").refusal()
    (folder / "out/junit.xml").write_text("<testsuites/>")
    assert "wasn't written by fxlab" in fxlab("check", *mine("correct"), *FX, "--junit").refusal()
