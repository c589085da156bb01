"""The files in format_1 are as the first release wrote them. Never rewrite them: every later release must open them."""

import io
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from rich.console import Console

from fxlab import UsageError
from fxlab.findings import formats
from fxlab.findings.records import Result
from fxlab.findings.store import Store
from fxlab.reporting import terminal
from tests.cli.running import fresh, stored_report, tried

FORMAT_1 = Path(__file__).with_name("format_1")
REPORT, FINDING = FORMAT_1 / "report.json", FORMAT_1 / "findings/add_to_sub.json"


def test_a_report_opens_without_torch(folder):
    process = fresh(folder, "-X", "importtime", "-m", "fxlab.cli", "report", FORMAT_1, "--out", "page")
    assert process.returncode == 0 and " torch\n" not in process.stderr
    assert "add_to_sub: values" in process.stdout and "1 new finding" in (folder / "page/index.html").read_text()


def test_a_terminal_that_takes_only_ascii(folder):
    path = edited(REPORT, folder, "subjects.0.findings.0.message", "d\xe9j\xe0")
    process = fresh(folder, "-m", "fxlab.cli", "report", path, PYTHONIOENCODING="ascii")
    assert process.returncode == 0 and r"d\xe9j\xe0" in process.stdout


def test_a_run_resumes(folder, fxlab):
    shutil.copytree(FORMAT_1, folder / "out")
    before, elapsed = tried(folder), stored_report(folder)["run"]["elapsed"]
    assert fxlab("check", "--resume", "--out", "out", "--jobs", 1, "--budget", elapsed + 0.1).status == 1
    assert tried(folder)["add_to_sub"] > before["add_to_sub"]


def test_a_finding_opens_and_replays(folder, fxlab):
    shown = fxlab("report", FINDING)
    assert shown.status == 0 and "add_to_sub: values" in shown.out and not (folder / "graphs.log").exists()
    replay = fxlab("replay", FINDING)
    assert replay.status == 1 and formats.read(FINDING).message in replay.out
    (folder / "fixed").touch()
    assert fxlab("replay", FINDING).status == 0


def edited(source, folder, place, value):
    data = holder = json.loads(source.read_text())
    *parents, last = (int(key) if key.isdigit() else key for key in place.split("."))
    for key in parents:
        holder = holder[key]
    if value is ...:
        del holder[last]
    else:
        holder[last] = value
    (path := folder / source.name).write_text(json.dumps(data))
    return path


@pytest.mark.parametrize(
    ("source", "place", "value", "cause"),
    [
        (REPORT, "format_version", 2, "format version 2, from a newer fxlab"),
        (FINDING, "format_version", 2, "format version 2, from a newer fxlab"),
        (REPORT, "format_version", "1", "format_version can't be '1'"),
        (REPORT, "run.elapsed", float("nan"), "run.elapsed can't be nan"),
        (REPORT, "run.options", None, "run.options can't be None"),
        (REPORT, "subjects.0.tried", -1, r"subjects\[0\].tried can't be -1"),
        (REPORT, "subjects.0.findings", ..., r"subjects\[0\].findings is missing"),
        (REPORT, "subjects.0.findings.0.cause", {}, "cause.kind is missing"),
        (FINDING, "run_sizes", [3], r"run_sizes\[0\] can't be 3"),
        (FINDING, "script", ..., "script is missing"),
    ],
)
def test_a_damaged_or_newer_file_names_the_cause(tmp_path, source, place, value, cause):
    with pytest.raises(UsageError, match=cause):
        formats.read(edited(source, tmp_path, place, value))


@pytest.mark.parametrize("content", [b"", REPORT.read_bytes()[:500], b"\x80\x04\x95", b"[" * 100_000], ids=range(4))
def test_a_file_that_is_not_json(folder, fxlab, content):
    (folder / "report.json").write_bytes(content)
    assert "report.json is damaged" in fxlab("report", ".").refusal()


@pytest.mark.parametrize(
    ("place", "value"), [("replay.program.format_version", 99), ("replay.program.steps", 3), ("replay.calls", ...)]
)
def test_replaying_a_damaged_program(folder, fxlab, place, value):
    assert "damaged or from a newer fxlab" in fxlab("replay", edited(FINDING, folder, place, value)).refusal()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_by_an_editor(tmp_path, encoding):
    (path := tmp_path / "report.json").write_text(REPORT.read_text(), encoding, newline="\r\n")
    assert formats.read(path) == formats.read(REPORT)


def test_an_infinite_tolerance_can_be_stored(tmp_path):
    Store(tmp_path).save_finding(finding := replace(formats.read(FINDING), tolerance=float("inf")))
    assert Store(tmp_path).stored_findings() == ([replace(finding, tolerance=None)], [])


@pytest.mark.parametrize("suffix", [".py", ".json"])
@pytest.mark.parametrize("make", [lambda p: p.write_text("mine"), Path.mkdir, lambda p: p.symlink_to("nowhere")])
def test_a_finding_never_takes_the_place_of_a_file_of_the_user(tmp_path, suffix, make):
    store, finding = Store(tmp_path), formats.read(FINDING)
    store.findings.mkdir()
    make(theirs := store.findings / f"{finding.id}{suffix}")
    before = os.lstat(theirs).st_ino
    for _ in range(2):
        store.save_finding(finding)
    assert os.lstat(theirs).st_ino == before and finding.path.endswith(f"{finding.id}_1.py")


def test_an_edited_reproducer_is_kept(tmp_path):
    store, finding = Store(tmp_path), formats.read(FINDING)
    store.save_finding(finding)
    (script := Path(finding.path)).write_text(finding.script + "breakpoint()\n")
    store.save_finding(finding)
    assert script.read_text().endswith("breakpoint()\n") and Path(finding.path).read_text() == finding.script


@pytest.mark.parametrize("width", [80, 120])
def test_the_table_fits_the_terminal(width):
    report = formats.read(REPORT)
    report.subjects = [Result("torch-export-fold-constrained", tried=123456, judged=123450)]
    terminal.show(Console(file=(screen := io.StringIO()), width=width, force_terminal=True, color_system=None), report)
    heading, _, row = screen.getvalue().rstrip().splitlines()[-3:]
    assert "Verdict" in heading and ("Unstable" in heading) == (width == 120) and len(row) <= width
    assert row.split()[:2] == ["torch-export-fold-constrained", "123456"] and row.endswith("inconclusive")
