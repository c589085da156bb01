import os
import signal
import subprocess
import sys

import psutil
import pytest

from fxlab.findings.formats import read
from tests.cli import faults
from tests.cli.running import FX, PATIENCE, QUICK, end_session, in_session, mine, stored_report, tried, wait_for

NIGHT = (*QUICK, "--budget", "8h")


def blocked_run(folder, fxlab):
    """A run that has announced a finding, and now has a worker stuck in a pass."""
    command = fxlab("check", *mine("hostile", "blocks"), *NIGHT, "--jobs", 2, "--timeout", "1h")
    command.until(lambda: "Reproducer: " in command.out)
    (folder / "block").touch()
    command.until((folder / "blocked").exists)
    return command


def resume(fxlab, *args):
    return fxlab("check", "--resume", "--out", "out", "--jobs", 1, *args)


def announced(folder, command):
    paths = [line.removeprefix("Reproducer: ") for line in command.out.splitlines() if line.startswith("Reproducer: ")]
    for path in paths:
        assert read((folder / path).with_suffix(".json")).script == (folder / path).read_text()
    return paths


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGHUP)])
def test_an_interrupt_writes_the_report_and_leaves_no_worker(folder, fxlab, send, number):
    command = blocked_run(folder, fxlab)
    for _ in range(2):
        send(command.pid, number)
    assert command.status == 1 and command.err == "" and "--resume" in command.out
    wait_for(lambda: not in_session(command.pid))
    assert not stored_report(folder)["run"]["finished"]
    assert "1 new finding" in (folder / "out/index.html").read_text()


def test_ctrl_c_while_torch_loads(folder, fxlab):
    arguments = [sys.executable, "-m", "fxlab.cli", "check", *mine("correct"), *NIGHT]
    process = subprocess.Popen(arguments, cwd=folder, start_new_session=True, stderr=subprocess.PIPE, text=True)
    try:
        wait_for((folder / "out/findings").exists)
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=PATIENCE)[1] == "" and process.returncode == 130
        assert not in_session(process.pid)
    finally:
        end_session(process.pid)
    assert resume(fxlab, "--budget", 0.1).status == 0 and tried(folder)["correct"]


def test_ctrl_c_while_a_subject_loads_keeps_the_earlier_report(folder, fxlab):
    assert fxlab("check", *mine("correct"), *FX, "--budget", 0.1, "--jobs", 1).status == 0
    earlier = stored_report(folder)
    (folder / "slow.py").write_text("import time\nopen('loading', 'w').close()\ntime.sleep(3600)\n")
    command = fxlab("check", "slow.py:never", *NIGHT)
    command.until((folder / "loading").exists)
    os.killpg(command.pid, signal.SIGINT)
    assert command.status == 130 and command.err == "" and stored_report(folder) == earlier


def test_after_kill_9_no_worker_is_left_and_resume_carries_on(folder, fxlab):
    command = blocked_run(folder, fxlab)
    assert not [connection for process in in_session(command.pid) for connection in process.net_connections()]
    assert "another fxlab run" in fxlab("check", *mine("correct"), *FX).refusal()
    command.process.kill()
    wait_for(lambda: not in_session(command.pid))
    paths, before = announced(folder, command), stored_report(folder)["run"]
    counts = tried(folder)
    (folder / "block").unlink()

    assert "can't resume with seed 3" in resume(fxlab, "--seed", 3).refusal()
    again = resume(fxlab, "--budget", before["elapsed"] + 0.5)
    assert again.status == 1 and announced(folder, again) == []
    report = stored_report(folder)
    assert [finding["path"] for finding in report["subjects"][0]["findings"]] == paths
    assert sum(tried(folder).values()) > sum(counts.values())
    assert report["run"]["finished"] and report["run"]["timeout"] == 3600
    assert sum(report["run"]["positions"].values()) > sum(before["positions"].values())


def test_a_closed_pipe_stops_the_run_and_keeps_its_findings(folder, fxlab):
    command = fxlab("check", *mine("hostile"), *NIGHT, "--jobs", 1, prepare=faults.closed_output)
    assert command.status == 1 and command.err == ""
    assert "1 new finding" in (folder / "out/index.html").read_text()


def test_a_killed_worker_costs_one_batch(folder, fxlab):
    command = fxlab("check", *mine("blocks"), *NIGHT, "--jobs", 1)
    command.until(lambda: tried(folder))
    (folder / "block").touch()
    command.until((folder / "blocked").exists)
    (folder / "block").unlink()
    (worker,) = psutil.Process(command.pid).children()
    worker.kill()
    command.until(lambda: stored_report(folder)["subjects"][0]["errors"])
    count = tried(folder)["blocks"]
    command.until(lambda: tried(folder)["blocks"] > count)
    command.process.terminate()
    assert command.status == 130
    wait_for(lambda: not in_session(command.pid))


def test_a_full_disk_loses_nothing_that_was_announced(folder, fxlab):
    subjects = mine("hostile", "add_to_sub")
    command = fxlab("check", *subjects, *NIGHT, "--jobs", 1, prepare=faults.disk_fills_after_one_finding)
    line = command.refusal()
    assert "No space left on device" in line and "--resume" in line
    assert len(announced(folder, command)) == 1 and not list(folder.rglob("*.tmp"))
    wait_for(lambda: not in_session(command.pid))
    again = resume(fxlab)
    again.until(lambda: "add_to_sub: " in again.out)
    again.process.terminate()
    assert again.status == 1 and all(entry["findings"] for entry in stored_report(folder)["subjects"])
