"""The command on a machine with a GPU, which is mocked."""

import inspect
import sys

import pytest
import torch

from fxlab.judge import devices
from fxlab.run import limits, sandbox
from fxlab.run.job import Job
from fxlab.search.options import CheckOptions
from tests.cli import faults
from tests.cli.running import FX, fresh, lines_of, stored_report, tried
from tests.engine import mock_gpu

ENDLESS = ("--jobs", 1, "--budget", "1h")


def result_of(folder):
    (result,) = stored_report(folder)["subjects"]
    return result


@pytest.mark.parametrize("ir", ["core", "dynamo"])
def test_a_check_on_the_cpu_works_beside_a_gpu(folder, fxlab, ir):
    (folder / "asks.py").write_text("import torch\nHAS_GPU = torch.cuda.is_available()\ndef idle(gm): pass\n")
    command = fxlab("check", "asks.py:idle", "--ir", ir, "--out", "out", *ENDLESS, prepare=faults.gpu_and_no_spawning)
    command.until(lambda: sum(tried(folder).values()) >= 2)
    result = result_of(folder)
    assert result["judged"] and not result["errors"] and "CUDA" not in str(result["blamed_on_capture"])


def test_a_process_that_has_found_a_gpu_spawns_its_workers(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert sandbox.Sandbox(Job(("torch-dce",), CheckOptions(), "fork")).spawns


def test_a_spawned_worker_is_replaced_after_a_device_side_assert(folder, fxlab):
    command = fxlab("check", "tests.cli.gpu_passes:device_assert", *FX, *ENDLESS, prepare=faults.spawned_on_a_gpu)
    command.until(lambda: tried(folder) and result_of(folder)["findings"])
    result = result_of(folder)
    assert result["findings"][0]["kind"] == "crash" and "device-side assert" in result["findings"][0]["message"]
    assert not result["errors"] and not result["findings"][0]["intermittent"]
    assert "GPU" not in str(result["skipped"]) and len(set(lines_of(folder / "workers.log"))) > 1


def job_on_the_gpu(**limit):
    options = CheckOptions("fx")
    object.__setattr__(options, "device", mock_gpu.DEVICE)
    return Job(("torch-dce",), options, "spawn", **limit)


def test_a_worker_has_used_its_gpu_before_its_size_is_taken(monkeypatch):
    """The size is taken once the worker reports that it has warmed up."""
    for owner, name in ((devices, "require"), (sandbox.gc, "freeze"), (torch, "set_num_threads")):
        monkeypatch.setattr(owner, name, lambda *_: None)
    monkeypatch.setenv("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        sandbox.warm_up(job_on_the_gpu())
    assert {"aten::bmm", "aten::addmm", "aten::convolution_backward"} <= {event.name for event in profile.events()}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_memory_reproducer_lets_cuda_reserve_addresses_and_still_stops_the_pass(folder):
    check = limits.too_much_memory(job_on_the_gpu(memory=100)).mismatch.check
    script = [
        "import mmap",
        "def load_gpu_libraries(device): global libraries; libraries = bytearray(200 << 20)",
        *map(inspect.getsource, check.functions),
        check.before,
        "reserved = mmap.mmap(-1, 8 << 30, mmap.MAP_PRIVATE, prot=0)",
        "bytearray(50 << 20); print('within the limit')",
        "bytearray(150 << 20)",
    ]
    ran = fresh(folder, "-c", "\n".join(script))
    assert "within the limit" in ran.stdout and "MemoryError" in ran.stderr
