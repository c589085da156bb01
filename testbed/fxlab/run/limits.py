"""The mismatches that only a parent process can see: a hang, too much memory, and a crash."""

from fxlab.judge.devices import load_gpu_libraries
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.mismatch import Check, Mismatch, Symptom
from fxlab.run.job import Job


def limit_memory(megabytes: int) -> None:
    """So that running out fails this script and not the machine."""
    import resource

    with open("/proc/self/statm") as statm:
        used = int(statm.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), resource.getrlimit(resource.RLIMIT_AS)[1]))


def limit_memory_beside_gpu(megabytes: int, device: str) -> None:
    """CUDA reserves far more addresses than it uses, so this limits only the memory that can be written."""
    import resource

    load_gpu_libraries(device)
    with open("/proc/self/statm") as statm:
        used = int(statm.read().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used + (megabytes << 20), resource.getrlimit(resource.RLIMIT_DATA)[1]))


def _failure(kind: str, message: str, check: Check, origin: str, seconds: float = 0) -> Verdict:
    return Verdict(
        Status.FAILED,
        fired=True,
        mismatch=Mismatch(kind, Symptom.FATAL, message, check, origin=origin, details=seconds),
    )


def hang(job: Job, timeout: float) -> Verdict:
    start = f"import faulthandler\nfaulthandler.dump_traceback_later({job.timeout:g}, exit=True)"
    check = Check("faulthandler.cancel_dump_traceback_later()", before=start)
    return _failure("hang", f"the pass or its graph still runs after {timeout:g} s", check, "hang", job.timeout)


def too_much_memory(job: Job) -> Verdict:
    if (device := job.options.device) == "cpu":
        check = Check("", (limit_memory,), before=f"limit_memory({job.memory})")
    else:
        check = Check("", (limit_memory_beside_gpu,), before=f"limit_memory_beside_gpu({job.memory}, {device!r})")
    return _failure("memory", f"the pass or its graph takes more than {job.memory} MB", check, "memory")


def crash(ending: str) -> Verdict:
    return _failure("crash", f"the process dies with {ending}", Check(), ending)


def own_excess(what: str) -> Verdict:
    return Verdict(Status.SKIPPED, f"capture, eager and the oracles take {what}, through no fault of the pass")
