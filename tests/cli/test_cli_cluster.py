import json
import socket

import psutil
import pytest

from tests.cli import faults
from tests.cli.running import FX, QUICK, in_session, lines_of, mine, stored_report, tried, wait_for

pytest.importorskip("distributed")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def dask(fxlab, tmp_path):
    """Starts `dask ARGS`, in another folder than the user's."""
    return lambda *args: fxlab("-m", "dask", *args, *LOOPBACK, cwd=tmp_path)


def test_a_campaign_outlives_a_worker_and_saves_its_report_when_the_scheduler_goes(folder, fxlab, dask, tmp_path):
    scheduler = dask("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
    wait_for(lambda: "}" in lines_of(tmp_path / "scheduler.json"))
    address = json.loads((tmp_path / "scheduler.json").read_text())["address"]
    victim, survivor = (
        dask("worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", ".") for _ in range(2)
    )

    command = fxlab("check", *mine("on_a_worker", "hostile"), *QUICK, "--budget", "8h", "--scheduler", address)
    command.until(lambda: "Reproducer: " in command.out)
    command.until(lambda: all(psutil.Process(worker.pid).children() for worker in (victim, survivor)))
    victim.process.kill()
    wait_for(lambda: not in_session(victim.pid))
    count = tried(folder)["on_a_worker"]
    (folder / "workers.log").unlink(missing_ok=True)
    command.until(lambda: str(survivor.pid) in lines_of(folder / "workers.log"))
    command.until(lambda: tried(folder)["on_a_worker"] > count)
    command.process.terminate()
    assert command.status == 1 and command.err == ""
    assert [len(entry["findings"]) for entry in stored_report(folder)["subjects"]] == [0, 1]
    wait_for(lambda: len(in_session(survivor.pid)) == 1)

    before = tried(folder)
    again = fxlab("check", "--resume", "--out", "out", "--scheduler", address)
    again.until(lambda: tried(folder) != before)
    scheduler.process.kill()
    assert "lost the Dask scheduler" in again.refusal() and "--resume" in again.out


def test_an_unreachable_scheduler_is_one_line(folder, fxlab):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        arguments = ("check", *mine("correct"), *FX, "--scheduler", address)
        assert f"can't reach a Dask scheduler at {address}" in fxlab(*arguments, prepare=faults.impatience).refusal()
    assert not (folder / "out").exists()
