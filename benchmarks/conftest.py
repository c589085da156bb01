"""Runs fxlab's comparisons under pytest-benchmark. See docs/benchmarks.md."""

import logging

import pytest
import torch

from fxlab.bench import measure, results
from fxlab.bench.errors import Unavailable, one_line

_RUN = pytest.StashKey[results.BenchmarkRun]()


def pytest_addoption(parser):
    parser.addoption(
        "--bench-size",
        choices=["small", "medium", "full"],
        default="full",
        help="small: each benchmark once at a tiny size, for correctness; medium: without the largest sizes",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "comparisons(*comparisons): run the test on each case of these")
    config.stash[_RUN] = results.BenchmarkRun()


def pytest_generate_tests(metafunc):
    """A test marked `comparisons(...)` gets each of their cases as `case`, on each device."""
    if (marker := metafunc.definition.get_closest_marker("comparisons")) is None:
        return
    no_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device is available")
    cases = [
        pytest.param(case, id=f"{comparison.name}-{case.point.at}-{device}-{case.contender.name}", marks=marks)
        for device, marks in [("cpu", []), ("cuda", [pytest.mark.cuda, no_gpu])]
        for comparison in marker.args
        for group in comparison.cases(metafunc.config.getoption("--bench-size", "full"), device)
        for case in group
    ]
    metafunc.parametrize("case", cases)


@pytest.fixture
def run_case(benchmark, pytestconfig, monkeypatch):
    """Checks a case against eager, takes its peak memory, and times it on a fresh trial each round."""

    def run(case):
        # pytest's log capture adds a handler here, which switches on torch's structured tracing and slows it down.
        monkeypatch.setattr(logging.getLogger("torch.__trace"), "handlers", [])
        label, device = case.label, case.point.device
        try:
            prepare = case.set_up()
            with measure.steady():
                rehearsal = measure.rehearse(case, prepare)
                benchmark.group = label.group
                benchmark.extra_info.update(results.row_extras(label, rehearsal.peak_bytes, rehearsal.note))
                benchmark.pedantic(
                    measure.finish,
                    setup=lambda: ((measure.ready(prepare, device), device), {}),
                    rounds=rehearsal.rounds,
                )
        except Unavailable as reason:
            pytestconfig.stash[_RUN].skipped[label.name] = one_line(reason)
            pytest.skip(one_line(reason))
        except Exception as error:
            pytestconfig.stash[_RUN].failed[label.name] = one_line(error)
            raise

    return run


def pytest_benchmark_update_json(config, output_json):
    run = config.stash[_RUN]
    run.environment = measure.environment("pytest")
    output_json.update(results.run_extras(run))
    output_json["machine_info"].pop("node", None)  # reports are published, and a host name says nothing about speed
