"""Measuring, and `fxlab bench` on a user's pass. Nothing here depends on how long anything takes."""

import io
from dataclasses import replace

import pytest
import torch
from rich.console import Console
from torch import fx
from torch.utils import module_tracker

from fxlab.bench import measure, results, runner, user
from fxlab.bench.cases import Point, Trial
from fxlab.bench.comparisons import SYSTEMS
from fxlab.bench.results import Measurement, Run, Timing
from fxlab.bench.user import TimedPass
from fxlab.reporting.benchmarks import BenchmarkError, run_benchmarks


@pytest.fixture(autouse=True)
def one_real_model(monkeypatch):
    monkeypatch.setattr(user, "REAL_MODELS", ("transformer-encoder",))


def on_fx(apply):
    def run(graph_module, args):
        apply(graph_module)
        graph_module.recompile()
        return graph_module

    return TimedPass("mine", lambda module, args: fx.symbolic_trace(module), run)


def bench(timed, out):
    console = Console(file=io.StringIO(), width=200)
    return run_benchmarks([timed], out=out, scale="small", console=console), console.file.getvalue()


def test_a_pass_gets_a_fresh_graph_each_time_and_a_report(tmp_path):
    stale = []

    def stamp(graph_module):
        first = next(iter(graph_module.graph.nodes))
        stale.append("stamp" in first.meta)
        first.meta["stamp"] = True

    run, printed = bench(on_fx(stamp), tmp_path)
    assert len(stale) >= 3 and not any(stale)
    assert [row.label.contender for row in run.measurements] == ["mine", "after the pass", "untouched graph"]
    assert not run.failed
    assert all("capture failed" in why for why in run.skipped.values()) and len(run.skipped) == 3
    assert results.load(tmp_path / "benchmarks.json") == run
    assert "What mine costs" in printed and "What mine costs" in (tmp_path / "benchmarks.html").read_text()


def relu_to_tanh(graph_module):
    for node in graph_module.graph.find_nodes(op="call_method", target="relu"):
        node.target = "tanh"


@pytest.mark.parametrize(("apply", "why"), [(relu_to_tanh, "differs from eager"), (lambda _: 1 / 0, "ZeroDivision")])
def test_a_wrong_or_raising_pass_gets_no_time(tmp_path, apply, why):
    run, printed = bench(on_fx(apply), tmp_path)
    assert [row.label.contender for row in run.measurements] == ["untouched graph"]
    assert why in run.failed["mine, 20 nodes, cpu: mine"]
    assert why in printed


def test_an_interrupted_run_keeps_what_it_measured(tmp_path):
    timed = on_fx(lambda _: None)

    def capture(module, args):
        if isinstance(module, torch.nn.TransformerEncoder):
            raise KeyboardInterrupt
        return timed.capture(module, args)

    with pytest.raises(KeyboardInterrupt):
        bench(replace(timed, capture=capture), tmp_path)
    assert len(results.load(tmp_path / "benchmarks.json").measurements) == 1


def test_a_size_that_would_take_too_long_is_skipped():
    (small,), (larger,), _, largest, *_ = user.comparisons(on_fx(lambda _: None))[0].cases("full", "cpu")
    run = Run([Measurement(small.label, Timing.of([0.01])), Measurement(larger.label, Timing.of([0.09]))])
    runner.run_group(largest, run)
    assert run.skipped == {
        "mine, 10,000 nodes, cpu: mine": "a round would take about 100 s, going by the smaller sizes"
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "tpu"}, "unknown device 'tpu'"),
        ({"device": "cuda"}, "finds no GPU"),
        ({"scale": "huge"}, "unknown scale 'huge'"),
        ({"out": "benchmarks.json/below"}, "cannot write"),
        ({"out": "."}, "benchmarks.json exists and fxlab didn't write it"),
        ({"subjects": [on_fx(print)] * 2}, "two subjects are both called 'mine'"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delattr(runner, "run_group")
    (tmp_path / "benchmarks.json").write_text("mine")
    with pytest.raises(BenchmarkError, match=message):
        run_benchmarks(**{"out": "new"} | options)


@pytest.mark.parametrize(
    "allocate", [lambda: torch.empty(10**6), lambda: bytearray(4 * 10**6)], ids=["tensor", "Python"]
)
def test_peak_memory_counts_what_is_held_at_once(allocate):
    def run():
        for _ in range(5):
            allocate()

    assert measure.peak_bytes(Trial(run, print), "cpu") == pytest.approx(4e6, rel=0.05)


def test_a_gpu_is_synchronised_on_both_sides_of_a_round(monkeypatch):
    events = []
    monkeypatch.setattr(torch.cuda, "synchronize", events.append)
    measure.seconds(measure.ready(lambda: Trial(lambda: events.append("run"), print), "cuda"), "cuda")
    assert events == ["cuda", "run", "cuda"]


@pytest.mark.parametrize("comparison", [SYSTEMS["folding"][0], *SYSTEMS["shapes"][::3]], ids=lambda each: each.name)
def test_a_workload_has_about_the_nodes_it_is_named_for(comparison):
    assert len(comparison.workload(Point(100)).graph_module.graph.nodes) == pytest.approx(100, abs=15)


class Blind(module_tracker.ModuleTracker):
    def _fw_pre_hook(self, module, args):
        pass


@pytest.mark.parametrize(
    ("system", "name", "idle", "why"),
    [
        ("folding", "passes.fold_constants", lambda *_: None, "nothing was folded"),
        ("shapes", "passes.propagate_shapes", lambda *_, mode: None, "has no tensor_meta"),
        ("asserts", "passes.insert_runtime_asserts", lambda *_: None, "accepts an input that breaks check 0"),
        ("tracer", "tracing.trace", lambda module, args: lambda *_: module(*args), "differs from eager"),
        ("tracker", "tracing.ModuleTracker", Blind, "parents is ['Global']"),
    ],
)
def test_a_system_that_skips_its_work_cannot_win(monkeypatch, system, name, idle, why):
    monkeypatch.setattr(f"fxlab.{name}", idle)
    ours, *_ = next(SYSTEMS[system][0].cases("small", "cpu"))
    run = Run()
    runner.run_group([ours], run)
    assert not run.measurements
    assert why in run.failed[ours.label.name]
