"""Measuring, and `fxlab bench` on a user's pass. Nothing here depends on how long anything takes."""

import io

import pytest
import torch
from rich.console import Console
from torch import fx
from torch.utils import module_tracker

from fxlab.bench import measure, results, runner, subject_programs, user
from fxlab.bench.cases import Point, TimedRound
from fxlab.bench.comparisons import SYSTEMS
from fxlab.bench.results import BenchmarkRun, Measurement, Timing
from fxlab.errors import UsageError
from fxlab.irs.table import IRS, as_ir
from fxlab.reporting.benchmarks import run_benchmarks
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan
from fxlab.subjects.subject import Subject


@pytest.fixture(autouse=True)
def no_real_models(monkeypatch):
    monkeypatch.setattr(subject_programs, "MODELS", ())


def example():
    return torch.nn.Sequential(torch.nn.Linear(4, 4), Relu()), (torch.randn(3, 4),)


class Relu(torch.nn.Module):
    def forward(self, x):
        return x.relu()


def mine(apply, **contract):
    return Subject(apply, name="mine", irs="fx", **contract)


def bench(subject, out, **options):
    console = Console(file=io.StringIO(), width=200)
    return run_benchmarks([subject], out=out, scale="small", console=console, **options), console.file.getvalue()


def test_a_pass_gets_a_fresh_graph_each_time_and_a_report(tmp_path, monkeypatch):
    monkeypatch.setattr(subject_programs, "MODELS", ("conv-bn",))
    stale = []

    def capture(module):
        if hasattr(module, "model"):
            raise NotImplementedError("no real models")
        return fx.symbolic_trace(module)

    def stamp(graph_module):
        first = next(iter(graph_module.graph.nodes))
        stale.append("stamp" in first.meta)
        first.meta["stamp"] = True

    run, printed = bench(mine(stamp), tmp_path, ir=capture)
    assert len(stale) >= 3 and not any(stale)
    assert [row.label.contender for row in run.measurements] == ["mine", "after the pass", "untouched graph"]
    assert not run.failed
    assert all("capture failed" in why for why in run.skipped.values()) and len(run.skipped) == 3
    assert results.load(tmp_path / "benchmarks.json") == run
    assert "What mine costs" in printed and "What mine costs" in (tmp_path / "benchmarks.html").read_text()


def add_clone(unannotated):
    """Takes a Graph, which only its behaviour tells."""
    x = next(node for node in unannotated.nodes if node.op.startswith("call") and node.users and not node.is_impure())
    with unannotated.inserting_after(x):
        clone = unannotated.call_function(torch.ops.aten.clone.default, (x,))
    clone.meta = dict(x.meta)
    x.replace_all_uses_with(clone, delete_user_cb=lambda user: user is not clone)


def decompose(exported):
    return exported.run_decompositions()


@pytest.mark.parametrize(
    ("subject", "ir"),
    [
        *((add_clone, ir) for ir in IRS if not as_ir(ir).extra),
        (decompose, None),
        pytest.param(add_clone, lambda module: fx.symbolic_trace(module), id="capture step"),
    ],
)
def test_each_ir_and_form(tmp_path, subject, ir):
    run, _ = bench(subject, tmp_path, ir=ir, around=example)
    assert (run.failed, run.skipped, len(run.measurements)) == ({}, {}, 3)
    assert "became" in run.measurements[0].note


def fold_negation(gm):
    for add in gm.graph.find_nodes(op="call_function", target=torch.ops.aten.add.Tensor):
        x, negated = add.args[:2]
        if getattr(negated, "target", None) is torch.ops.aten.neg.default and x.meta["val"].is_floating_point():
            add.target, add.args = torch.ops.aten.sub.Tensor, (x, negated.args[0])
    gm.graph.eliminate_dead_code()


def test_workloads_make_the_pass_fire_and_one_that_does_not_is_labelled(tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.setattr(subject_programs, "MODELS", ("llama-block",))
    run, _ = bench(fold_negation, tmp_path)
    notes = {(row.label.point, row.label.contender): row.note for row in run.measurements}
    assert (run.failed, run.skipped) == ({}, {})
    for contender in ("fold_negation", "after the pass"):
        assert "became" in notes[20, contender] and "unchanged" in notes["llama-block", contender]


def test_set_up_passes_run_first_and_off_the_clock():
    calls = []
    plan = make_plan(mine(lambda _: calls.append("pass"), after=[lambda _: calls.append("set-up")]), CheckOptions())
    ((case,), *_) = user.comparisons(plan, tiny=True)[0].cases("small", "cpu")
    prepare = case.set_up()
    assert calls[-2:] == ["set-up", "pass"]
    trial = prepare()
    calls.clear()
    measure.seconds(trial, "cpu")
    assert calls == ["pass"]


def test_a_built_in_subject_gets_its_whole_system():
    assert user.comparisons(make_plan("torch-tracker", CheckOptions())) == SYSTEMS["tracker"]


def relu_to_tanh(graph_module):
    for node in graph_module.graph.find_nodes(op="call_method", target="relu"):
        node.target = "tanh"


@pytest.mark.parametrize(("apply", "why"), [(relu_to_tanh, "but eager's is"), (lambda _: 1 / 0, "ZeroDivision")])
def test_a_wrong_or_raising_pass_gets_no_time(tmp_path, apply, why):
    run, printed = bench(mine(apply), tmp_path, around=example)
    assert [row.label.contender for row in run.measurements] == ["untouched graph"]
    assert why in run.failed["mine, 20 operators, cpu: mine"]
    assert why in printed


def test_a_change_to_a_subgraph_is_run_though_the_pass_does_not_recompile(tmp_path):
    def nested(module):
        # Torch's own recompile stops at a module that isn't a GraphModule, such as this holder.
        graph = fx.Graph()
        graph.output(graph.call_module("holder.inner", (graph.placeholder("x0"),)))
        return fx.GraphModule({"holder.inner": fx.symbolic_trace(module)}, graph)

    run, _ = bench(mine(lambda outer: relu_to_tanh(outer.holder.inner)), tmp_path, ir=nested, around=example)
    assert [row.label.contender for row in run.measurements] == ["untouched graph"]
    assert "but eager's is" in run.failed["mine, 20 operators, cpu: mine"]


def test_a_contract_is_honoured(tmp_path):
    assert len(bench(mine(relu_to_tanh, allow="values"), tmp_path, around=example)[0].measurements) == 3
    run, _ = bench(mine(lambda _: 1 / 0, refusals=ZeroDivisionError), tmp_path)
    assert not run.failed and len(run.skipped) == 3 and all("refused" in why for why in run.skipped.values())


def test_an_interrupted_run_keeps_what_it_measured(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(user, "_run_after", interrupt)
    with pytest.raises(KeyboardInterrupt):
        bench(mine(lambda _: None), tmp_path)
    assert len(results.load(tmp_path / "benchmarks.json").measurements) == 1


def test_a_size_that_would_take_too_long_is_skipped():
    (small,), (larger,), _, largest, *_ = user.comparisons(make_plan(mine(lambda _: None), CheckOptions()))[0].cases(
        "full", "cpu"
    )
    run = BenchmarkRun([Measurement(small.label, Timing.of([0.01])), Measurement(larger.label, Timing.of([0.09]))])
    runner.run_group(largest, run)
    assert run.skipped == {
        "mine, 10,000 operators, cpu: mine": "a round would take about 100 s, going by the smaller sizes"
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "tpu"}, "unknown device 'tpu'"),
        ({"device": "cuda"}, "needs a GPU"),
        ({"ir": "onnx"}, "unknown IR 'onnx'"),
        ({"subjects": ["absent.py:fold"]}, "can't import absent.py"),
        ({"subjects": [mine(lambda _: "done")]}, "returned str"),
        ({"subjects": [mine(lambda _: None)], "ir": lambda module: 3}, "the capture step returned int"),
        ({"around": example}, "apply to a pass; name one"),
        ({"subjects": ["torch-tracker"], "around": example}, "takes no --around"),
        ({"subjects": [mine(lambda _: None)], "around": 3}, "around takes"),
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

    assert measure.peak_bytes(TimedRound(run, print), "cpu") == pytest.approx(4e6, rel=0.05)


def test_a_gpu_is_synchronised_on_both_sides_of_a_round(monkeypatch):
    events = []
    monkeypatch.setattr(torch.cuda, "synchronize", events.append)
    measure.seconds(measure.ready(lambda: TimedRound(lambda: events.append("run"), print), "cuda"), "cuda")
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
    run = BenchmarkRun()
    runner.run_group([ours], run)
    assert not run.measurements
    assert why in run.failed[ours.label.name]
