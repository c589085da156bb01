"""Measuring, and `fxlab bench` on a user's pass. Nothing here depends on how long anything takes."""

import io

import pytest
import torch
from rich.console import Console
from torch import fx
from torch.utils import module_tracker

from fxlab.bench import measure, results, runner, user
from fxlab.bench.cases import Point, Trial
from fxlab.bench.comparisons import SYSTEMS
from fxlab.bench.results import Measurement, Run, Timing
from fxlab.errors import UsageError
from fxlab.irs.table import IRS
from fxlab.reporting.benchmarks import run_benchmarks
from fxlab.subjects.loading import as_subject
from fxlab.subjects.subject import Subject


@pytest.fixture(autouse=True)
def no_real_models(monkeypatch):
    monkeypatch.setattr(user, "REAL_MODELS", ())


def mine(apply, **contract):
    return Subject(apply, name="mine", irs="fx", **contract)


def bench(subject, out, **options):
    console = Console(file=io.StringIO(), width=200)
    return run_benchmarks([subject], out=out, scale="small", console=console, **options), console.file.getvalue()


def test_a_pass_gets_a_fresh_graph_each_time_and_a_report(tmp_path, monkeypatch):
    monkeypatch.setattr(user, "REAL_MODELS", ("conv-bn",))
    stale = []

    def capture(module):
        if any(isinstance(layer, torch.nn.Conv2d) for layer in module.modules()):
            raise NotImplementedError("no convolutions")
        return fx.symbolic_trace(module)

    def stamp(graph_module):
        first = next(iter(graph_module.graph.nodes))
        stale.append("stamp" in first.meta)
        first.meta["stamp"] = True

    run, printed = bench(mine(stamp), tmp_path, ir=capture)
    assert len(stale) >= 3 and not any(stale)
    assert [row.label.contender for row in run.measurements] == ["mine", "after the pass", "untouched graph"]
    assert run.measurements[0].note.endswith("nodes, unchanged")
    assert not run.failed
    assert all("capture failed" in why for why in run.skipped.values()) and len(run.skipped) == 3
    assert results.load(tmp_path / "benchmarks.json") == run
    assert "What mine costs" in printed and "What mine costs" in (tmp_path / "benchmarks.html").read_text()


def add_clone(unannotated):
    """Takes a Graph, which only its behaviour tells."""
    x = next(node for node in unannotated.nodes if node.op.startswith("call") and node.users and not node.is_impure())
    with unannotated.inserting_after(x):
        clone = unannotated.call_function(torch.ops.aten.clone.default, (x,))
    x.replace_all_uses_with(clone, delete_user_cb=lambda user: user is not clone)


def decompose(exported):
    return exported.run_decompositions()


@pytest.mark.parametrize(
    ("subject", "ir"),
    [
        *((add_clone, ir) for ir in IRS),
        (decompose, None),
        pytest.param(add_clone, lambda module: fx.symbolic_trace(module), id="capture step"),
    ],
)
def test_each_ir_and_form(tmp_path, subject, ir):
    run, _ = bench(subject, tmp_path, ir=ir)
    assert (run.failed, run.skipped, len(run.measurements)) == ({}, {}, 3)
    assert "became" in run.measurements[0].note


def test_a_built_in_subject_gets_its_whole_system():
    assert user.comparisons(as_subject("torch-tracker")) == SYSTEMS["tracker"]


def relu_to_tanh(graph_module):
    for node in graph_module.graph.find_nodes(op="call_method", target="relu"):
        node.target = "tanh"


@pytest.mark.parametrize(("apply", "why"), [(relu_to_tanh, "differs from eager"), (lambda _: 1 / 0, "ZeroDivision")])
def test_a_wrong_or_raising_pass_gets_no_time(tmp_path, apply, why):
    run, printed = bench(mine(apply), tmp_path)
    assert [row.label.contender for row in run.measurements] == ["untouched graph"]
    assert why in run.failed["mine, 20 nodes, cpu: mine"]
    assert why in printed


def test_a_change_to_a_subgraph_is_run_though_the_pass_does_not_recompile(tmp_path):
    def nested(module):
        # Torch's own recompile stops at a module that isn't a GraphModule, such as this holder.
        graph = fx.Graph()
        graph.output(graph.call_module("holder.inner", (graph.placeholder("x"),)))
        return fx.GraphModule({"holder.inner": fx.symbolic_trace(module)}, graph)

    run, _ = bench(mine(lambda outer: relu_to_tanh(outer.holder.inner)), tmp_path, ir=nested)
    assert [row.label.contender for row in run.measurements] == ["untouched graph"]
    assert "differs from eager" in run.failed["mine, 20 nodes, cpu: mine"]


def test_a_contract_is_honoured(tmp_path):
    assert len(bench(mine(relu_to_tanh, allow="values"), tmp_path)[0].measurements) == 3
    run, _ = bench(mine(lambda _: 1 / 0, refusals=ZeroDivisionError), tmp_path)
    assert (len(run.failed), len(run.skipped)) == (0, 2)


def test_an_interrupted_run_keeps_what_it_measured(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(user._Bench, "run_after", interrupt)
    with pytest.raises(KeyboardInterrupt):
        bench(mine(lambda _: None), tmp_path)
    assert len(results.load(tmp_path / "benchmarks.json").measurements) == 1


def test_a_size_that_would_take_too_long_is_skipped():
    (small,), (larger,), _, largest, *_ = user.comparisons(mine(lambda _: None))[0].cases("full", "cpu")
    run = Run([Measurement(small.label, Timing.of([0.01])), Measurement(larger.label, Timing.of([0.09]))])
    runner.run_group(largest, run)
    assert run.skipped == {
        "mine, 10,000 nodes, cpu: mine": "a round would take about 100 s, going by the smaller sizes"
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "tpu"}, "unknown device 'tpu'"),
        ({"device": "cuda"}, "needs a GPU"),
        ({"ir": "onnx"}, "unknown IR 'onnx'"),
        ({"subjects": ["absent.py:fold"]}, "can't import absent.py"),
        ({"subjects": [mine(lambda _: 3)]}, "returned int"),
        ({"subjects": [mine(lambda _: None)], "ir": lambda module: 3}, "the capture step returned int"),
        ({"scale": "huge"}, "unknown scale 'huge'"),
        ({"out": "benchmarks.json/below"}, "cannot write"),
        ({"out": "."}, "benchmarks.json exists and fxlab didn't write it"),
        ({"subjects": [mine(lambda _: None)] * 2}, "two subjects are both called 'mine'"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.delattr(runner, "run_group")
    (tmp_path / "benchmarks.json").write_text("mine")
    with pytest.raises(UsageError, match=message):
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


@pytest.mark.parametrize("comparison", [SYSTEMS["folding"][0], *SYSTEMS["shapes"][:4:3]], ids=lambda each: each.name)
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
