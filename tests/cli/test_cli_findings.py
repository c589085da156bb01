import ast
import json
from html.parser import HTMLParser

import pytest

from tests.cli import faults
from tests.cli.running import FX, QUICK, fresh, lines_of, mine, stored_report, tried

ONE_JOB = (*QUICK, "--jobs", 1)


def findings(folder):
    return {entry["subject"]: entry["findings"] for entry in stored_report(folder)["subjects"]}


def until_found(folder, command, *subjects):
    """Stops the run once these have findings, however slow the machine."""
    command.until(lambda: tried(folder) and all(findings(folder)[subject] for subject in subjects))
    command.process.terminate()
    assert command.status == 1
    return findings(folder)


def test_a_pass_that_takes_its_process_down_becomes_a_shrunk_finding(folder, fxlab):
    expected = {
        "segfaults": ("crash", "SIGSEGV", "Segmentation fault"),
        "exits": ("crash", "exit status 0", "ends early, with status 0"),
        "raises_exit": ("exception", "SystemExit", "ends early, with status 0"),
        "eats_memory": ("memory", "more than 200 MB", "MemoryError"),
    }
    command = fxlab("check", *mine("correct", *expected), *ONE_JOB, "--budget", "1h", "--memory", 200)
    until_found(folder, command, *expected)
    found = findings(folder)
    assert found["correct"] == [] and tried(folder)["correct"] > 0
    for name, (kind, message, shown) in expected.items():
        (finding,) = found[name]
        assert (finding["kind"], finding["operators"]) == (kind, 1) and message in finding["message"]
        script = fxlab(finding["path"])
        assert script.status == 1 and shown in script.err
    (folder / "fixed").touch()
    assert fxlab(found["exits"][0]["path"]).status == 0


def test_a_hang_is_a_finding_unless_it_happens_only_once(folder, fxlab):
    command = fxlab("check", *mine("hangs", "stalls_once"), *QUICK, "--jobs", 2, "--budget", "1h", "--timeout", 1)
    command.until(lambda: tried(folder).get("stalls_once", 0) > 3)
    found = until_found(folder, command, "hangs")
    (finding,) = found["hangs"]
    assert (finding["kind"], finding["operators"], found["stalls_once"]) == ("hang", 1, [])
    script = fxlab(finding["path"])
    assert script.status == 1 and "Timeout" in script.err


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_text_from_a_pass_stays_text(folder, fxlab):
    command = fxlab("check", *mine("hostile"), *ONE_JOB, "--budget", 0.1)
    assert command.status == 1
    assert "[bold]" in command.out and "\x1b" not in command.out
    page = Page(folder / "out/index.html")
    assert "script" not in page.tags and "</pre><script>alert(1)</script>" in page.text and "{{ 7 * 7 }}" in page.text
    (finding,) = findings(folder)["hostile"]
    assert "alert" not in ast.dump(ast.parse(finding["script"]))
    script = fxlab(finding["path"])
    assert script.status == 1 and "ValueError: </pre>" in script.err
    assert not (folder / "injected").exists()


def test_a_finding_is_replayed_and_tried_first_until_and_after_it_is_fixed(folder, fxlab, tmp_path):
    command = fxlab("check", *mine("add_to_sub"), *ONE_JOB, "--budget", "1h")
    finding = until_found(folder, command, "add_to_sub")["add_to_sub"][0]
    replay = fxlab("replay", folder / finding["path"], cwd=tmp_path)
    assert replay.status == 1 and "It still fails" in replay.out and "Graph diff" in replay.out
    assert fxlab("replay", finding["path"], "--subject", *mine("correct")).status == 0

    assert fxlab("check", *mine("add_to_sub"), *ONE_JOB, "--budget", 0.001, "--seed", 5).status == 1
    assert tried(folder) == {"add_to_sub": 1}
    assert findings(folder)["add_to_sub"][0]["source"] == finding["source"]

    (folder / "fixed").touch()
    replay = fxlab("replay", finding["path"])
    assert replay.status == 0 and "It passes now" in replay.out


def test_an_accepted_finding_is_counted_until_it_no_longer_shows(folder, fxlab):
    check = ("check", *mine("add_to_sub"), *ONE_JOB, "--budget")
    finding = until_found(folder, fxlab(*check, "1h"), "add_to_sub")["add_to_sub"][0]
    assert fxlab("accept", finding["path"]).status == 0
    assert str(folder) not in (folder / "fxlab-baseline" / f"{finding['id']}.json").read_text()
    command = fxlab(*check, 0.001)
    assert command.status == 0 and "accepted defects" in command.out
    (folder / "fixed").touch()
    command = fxlab(*check, 0.001)
    assert command.status == 0 and f"{finding['id']} no longer shows" in command.out
    assert "there is no baseline absent.json" in fxlab(*check, 1, "--baseline", "absent.json").refusal()


def test_a_failure_that_does_not_always_repeat_is_labelled_and_still_replays(folder, fxlab):
    command = fxlab("check", *mine("sometimes"), *ONE_JOB, "--allow", "reuse", "--budget", "1h")
    finding = until_found(folder, command, "sometimes")["sometimes"][0]
    assert "the failure is nondeterministic; it showed in" in command.out and not finding["caveat"]
    assert fxlab("replay", finding["path"]).status == fxlab(finding["path"]).status == 1


def test_a_pass_in_a_package_with_relative_imports(folder, fxlab):
    (package := folder / "package").mkdir()
    (package / "__init__.py").touch()
    (package / "helpers.py").write_text("def fail():\n    raise KeyError('mine')\n")
    (package / "passes.py").write_text("from .helpers import fail\ndef broken(gm):\n    fail()\n")
    assert fxlab("check", "package/passes.py:broken", *ONE_JOB, "--budget", 0.01).status == 1
    (finding,) = findings(folder)["broken"]
    assert not finding["caveat"] and fxlab("replay", finding["path"]).status == 1


def test_the_memory_that_fxlab_takes_is_not_charged_to_the_pass(folder, fxlab):
    around = ("--around", *mine("large_example"))
    assert fxlab("check", *mine("correct"), *FX, "--jobs", 1, *around, "--memory", 200, "--budget", 0.01).status == 0


def test_more_firings_can_be_demanded(fxlab):
    command = fxlab("check", *mine("correct"), *ONE_JOB, "--budget", 0.01, "--min-fired", 5000)
    assert command.status == 3 and "5000 are demanded" in command.out


@pytest.mark.parametrize(("subject", "status", "verdict"), [("correct", 0, "ok"), ("idle", 3, "never fired")])
def test_exit_status_without_a_finding(folder, fxlab, subject, status, verdict):
    command = fxlab("check", *mine(subject), *ONE_JOB, "--budget", 0.3)
    assert command.status == status and verdict in command.out
    assert stored_report(folder)["run"]["finished"] and verdict in Page(folder / "out/index.html").text


def test_the_same_seed_gives_the_same_programs_in_another_process(folder, fxlab):
    def graphs(seed):
        (log := folder / "graphs.log").unlink(missing_ok=True)
        command = fxlab("check", *mine("logging"), *ONE_JOB, "--budget", "1h", "--seed", seed)
        command.until(lambda: len(lines_of(log)) > 20)
        command.process.terminate()
        assert command.status == 130
        return lines_of(log)[:20]

    first = graphs(7)
    assert len(set(first)) > 10 and graphs(8)[1:] != first[1:]
    (folder / "graphs.log").unlink()
    arguments = ("check", *mine("logging"), *ONE_JOB, "--budget", 1.5, "--seed", 7)
    assert fresh(folder, "-m", "fxlab.cli", *arguments, PYTHONHASHSEED="1234").returncode == 0
    again = lines_of(folder / "graphs.log")[:20]
    assert len(again) > 1 and again == first[: len(again)]


def test_an_error_in_fxlab_costs_one_program(folder, fxlab):
    command = fxlab("check", *mine("correct"), *ONE_JOB, "--budget", "1h", prepare=faults.errors_on_some_programs)
    command.until(lambda: tried(folder).get("correct", 0) > 10)
    command.process.terminate()
    assert command.status == 130 and "Errors in fxlab itself" in command.out
    (result,) = stored_report(folder)["subjects"]
    assert result["judged"] > result["skipped"]["an error in fxlab"] >= 2
    assert "ZeroDivisionError: in next" in result["errors"]
    assert "ZeroDivisionError: in judge" in Page(folder / "out/index.html").text


def test_a_failure_that_fxlab_could_not_write_up_is_not_a_success(fxlab):
    command = fxlab("check", *mine("hostile"), *ONE_JOB, "--budget", 0.1, prepare=faults.error_in_making_findings)
    assert command.status == 3 and "an error in fxlab lost the findings" in command.out


def test_an_error_in_the_main_process_still_writes_the_report(folder, fxlab):
    command = fxlab("check", *mine("hostile"), *ONE_JOB, "--budget", "1h", prepare=faults.error_in_the_main_process)
    assert command.status == 2 and "ZeroDivisionError" in command.err
    assert len(findings(folder)["hostile"]) == 1 and (folder / "out/index.html").exists()


def test_bench_and_report(folder, fxlab):
    assert fxlab("bench", *mine("correct"), *FX, "--size", "small").status == 0
    assert json.loads((folder / "out/benchmarks.json").read_text())["benchmarks"]
    (folder / "out/benchmarks.html").unlink()
    assert fxlab("report", "out").status == 0
    assert "correct" in Page(folder / "out/benchmarks.html").text
