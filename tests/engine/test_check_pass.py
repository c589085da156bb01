"""`check_pass` as a pass author meets it."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import fx, nn
from torch.export import ExportedProgram
from torch.fx.passes.infra.pass_base import PassBase, PassResult
from torch.fx.passes.shape_prop import ShapeProp

import fxgen
import fxlab
from tests.cli.running import run_pytest
from tests.engine.support import finding_of, only, reproduce, result_after, search_for

aten = torch.ops.aten
NEG = only("neg", dtypes=[torch.float32])


def retarget(graph, new):
    calls = [node for node in graph.nodes if node.op.startswith("call")]
    nodes = [node for node in calls if "neg" in str(node.target) and node.target is not new]
    for node in nodes:
        node.op, node.target = "call_function", new
    return bool(nodes)


def forms(new):
    """One rewrite, written in every accepted way."""

    def in_place(gm):
        retarget(gm.graph, new)

    def copying(gm):
        gm = copy.deepcopy(gm)
        retarget(gm.graph, new)
        return gm

    def reporting(gm):
        return retarget(gm.graph, new)

    class AsClass(PassBase):
        def call(self, graph_module):
            return PassResult(graph_module, retarget(graph_module.graph, new))

    def on_graph(graph: fx.Graph) -> None:
        retarget(graph, new)

    def new_graph(graph):
        graph = copy.deepcopy(graph)
        retarget(graph, new)
        return graph

    def unannotated_graph(anything):
        retarget(anything, new)

    def on_program(program: ExportedProgram) -> ExportedProgram:
        retarget(program.graph, new)
        return program

    def unannotated_program(anything):
        retarget(anything.graph_module.graph, new)
        return anything

    def with_inputs(gm, example_inputs: tuple[torch.Tensor, ...]):
        assert isinstance(example_inputs, tuple)
        ShapeProp(gm).propagate(*example_inputs)
        retarget(gm.graph, new)
        return gm

    named = [in_place, copying, reporting, on_graph, new_graph, unannotated_graph, on_program, unannotated_program]
    return {fn.__name__: fn for fn in [*named, with_inputs]} | {"instance": AsClass(), "class": AsClass}


RIGHT, WRONG = forms(aten.negative.default), forms(aten.abs.default)


@pytest.mark.parametrize("form", RIGHT)
def test_each_form_is_taken_as_written(form):
    result = result_after(search_for(RIGHT[form], NEG, ir="export"), 2)
    assert result.fired == result.tried >= 2 and result.fired_on_sketches and not result.findings
    finding = finding_of(WRONG[form], NEG)
    assert (finding.kind, finding.operators) == ("values", 1)
    assert "not close" in str(reproduce(finding))


def to_abs(gm):
    retarget(gm.graph, aten.abs.default)


def harmless(gm):
    gm.graph.lint()


@pytest.mark.parametrize("ir", ["fx", "aten", "export", "core", "dynamo"])
def test_each_ir_gives_a_script_that_needs_only_torch_and_the_pass(ir, effort):
    effort(1)
    finding = finding_of(to_abs, NEG, ir=ir)
    assert finding.ir == ir
    assert "import fx" not in finding.script
    assert "from fx" not in finding.script
    assert "not close" in str(reproduce(finding))


def test_a_failure_says_what_a_reader_needs():
    with pytest.raises(fxlab.Counterexample) as caught:
        fxlab.check_pass([harmless, to_abs, harmless], NEG, seed=5)
    text, (finding,) = str(caught.value), caught.value.result.findings
    assert "Guilty pass: to_abs (pass 2 of 3)" in text
    assert "-    neg = torch.ops.aten.neg.default(x0)\n    +    neg = torch.ops.aten.abs.default(x0)" in text
    assert "First diverging node: %neg" in text
    for words in (
        "traced at (",
        "tolerance",
        "seed 5, IR export, device cpu",
        f"torch {torch.__version__}",
        finding.path,
    ):
        assert words in text


def two_bugs(gm):
    for node in gm.graph.nodes:
        if node.target is torch.sin:
            node.target = torch.cos
        elif node.target is torch.exp:
            node.target = torch.exp2


def test_distinct_causes_are_reported_once_each():
    with pytest.raises(fxlab.Counterexample) as caught:
        fxlab.check_pass(two_bugs, only("sin", "exp"), ir="fx", seed=0)
    sources = [finding.source for finding in caught.value.result.findings]
    assert sorted(("sin" in source, "exp" in source) for source in sources) == [(False, True), (True, False)]


def merges_additions(gm):
    for node in gm.graph.find_nodes(op="call_function", target=torch.ops.aten.add.Tensor):
        inner, amount = node.args
        if getattr(inner, "target", None) is node.target and type(amount) is type(inner.args[1]) is int:
            inner.args = (inner.args[0], inner.args[1] + amount)
            node.replace_all_uses_with(inner)
            gm.graph.erase_node(node)


def test_two_conditions_that_one_rewrite_forgets_are_two_causes():
    search = search_for(merges_additions, only("add", dtypes=[torch.float32]))
    result = result_after(search, 60)
    needs = {tuple(set(finding.cause.needs) - {"other"}) for finding in result.findings}
    assert needs == {("a second user",), ("alpha",)}


def test_a_failure_is_tried_first_on_the_next_run(effort):
    effort(1)
    seen = []

    def flawed(gm):
        seen.append(str(gm.graph))
        to_abs(gm)

    finding = finding_of(fxlab.Subject(flawed, name="mine"), NEG, ir="fx")
    seen.clear()
    again = finding_of(fxlab.Subject(flawed, name="mine"), ir="fx", seed=99)
    assert seen[0].count("call_") == seen[0].count("neg]") == 1
    assert again.source == finding.source
    with pytest.raises(fxlab.NeverFired):
        fxlab.check_pass(fxlab.Subject(flawed, name="mine"), only("relu"), ir="fx")


def test_the_script_runs_alone_and_under_pytest_and_passes_once_the_pass_is_fixed(tmp_path, monkeypatch):
    home = tmp_path / "negating.py"
    source = "import torch\ndef swap(gm):\n    for n in gm.graph.nodes:\n        if 'neg' in str(n.target):\n"
    home.write_text(source + "            n.op, n.target = 'call_function', torch.abs\n")
    script = finding_of(f"{home}:swap", NEG, ir="fx").path
    alone = subprocess.run([sys.executable, "-B", script], capture_output=True, text=True, cwd=tmp_path)
    assert alone.returncode == 1
    assert "not close" in alone.stderr
    home.write_text(source + "            n.op, n.target = 'call_function', torch.negative\n")
    assert "1 passed" in run_pytest(tmp_path, script)[1]


def test_a_pass_that_never_fires_is_no_pass(effort):
    effort(1)
    with pytest.raises(fxlab.NeverFired, match="never fired on 80 programs.*around="):
        fxlab.check_pass(harmless, ir="fx")


def refusing(gm):
    raise NotImplementedError("not for me")


def test_a_declared_refusal_is_no_finding(effort):
    effort(1)
    finding = finding_of(refusing, NEG, ir="fx")
    assert finding.kind == "exception"
    assert 'raise NotImplementedError("not for me")' in finding.traceback
    with pytest.raises(fxlab.NeverFired, match="only 0 of .* refused with NotImplementedError"):
        fxlab.check_pass(fxlab.Subject(refusing, refusals=NotImplementedError), NEG, ir="fx")


def test_a_failure_outside_the_contract_is_no_defect(effort):
    effort(1)
    result = fxlab.check_pass(fxlab.Subject(to_abs, precondition=lambda gm: False), NEG, ir="fx", min_fired=0)
    assert result.outside_contract > 0
    assert not result.findings


def lossy_capture(module, args):
    gm = fx.symbolic_trace(module)
    output = gm.graph.output_node()
    with gm.graph.inserting_before(output):
        output.args = fx.node.map_arg(output.args, lambda node: gm.graph.call_function(torch.add, (node, 1)))
    gm.recompile()
    return gm


def annotates(gm):
    next(iter(gm.graph.nodes)).meta["seen"] = True


def test_a_fault_of_capture_is_not_held_against_the_pass(effort):
    effort(1)
    with pytest.raises(fxlab.NeverFired, match="the untouched graph differs in values") as caught:
        fxlab.check_pass(annotates, only("neg", max_ops=1, dtypes=[torch.float32]), ir=lossy_capture)
    assert caught.value.result.blamed_on_capture.total() > 5


class Edge:
    def __init__(self, program):
        self.program = program

    def exported_program(self):
        return self.program


def to_edge(programs, constant_methods=None):
    return Edge(programs)


def test_a_capture_step_like_to_edge():
    assert "not close" in str(reproduce(finding_of(to_abs, NEG, ir=to_edge)))


def wrong_backend(gm, example_inputs):
    return lambda *args: [out + 1 for out in gm(*args)]


def test_a_compile_backend(effort):
    effort(1)
    finding = finding_of(wrong_backend, NEG, ir="dynamo")
    assert "not close" in str(reproduce(finding))


def fuses_mish_into_linear(gm):
    """Wrong when the layer's result has a second user."""
    for node in gm.graph.find_nodes(op="call_function", target=aten.mish.default):
        if node.args[0].target is aten.linear.default:
            node.args[0].replace_all_uses_with(node, delete_user_cb=lambda user, node=node: user > node)


def test_variations_of_an_example_find_what_it_doesnt():
    around = nn.Sequential(nn.Linear(3, 3), nn.Mish()), (torch.ones(2, 3),)
    finding = finding_of(fuses_mish_into_linear, around=around)
    assert "Linear" in finding.source or "linear" in finding.source
    assert finding.operators <= 3


def test_a_strategy_of_the_users_own_is_followed(effort):
    effort(2)
    sizes = []
    strategy = fxgen.programs(3, 3, ops=["neg"], tensor_inputs=True)
    strategy = strategy.filter(lambda program: len(list(program.input_leaves())) == 1)
    fxlab.check_pass(lambda gm: sizes.append(str(gm.graph).count("placeholder")) or annotates(gm), strategy, ir="fx")
    assert len(sizes) >= 160
    assert set(sizes) == {1}


def test_the_callers_random_state_and_threads_are_left_alone(effort):
    effort(1)
    before = torch.get_rng_state(), torch.get_num_threads()
    fxlab.check_pass(annotates, only("rand_like", "Linear"), ir="fx")
    assert torch.equal(before[0], torch.get_rng_state())
    assert before[1] == torch.get_num_threads()


@pytest.mark.parametrize(
    ("subject", "options", "message"),
    [
        (42, {}, "int, which isn't callable. A pass takes a GraphModule"),
        (lambda gm: "done", {"ir": "fx"}, "returned str. A pass takes a GraphModule"),
        (lambda gm, a, b: gm, {}, "functools.partial"),
        ("no_such_package:fn", {}, "can't import no_such_package.*path/to/file.py:name"),
        (f"{Path(__file__)}:absent", {}, "has no 'absent'"),
        ([], {}, "empty"),
        (harmless, {"ir": "onnx"}, "unknown IR 'onnx'; choose from fx, aten"),
        (harmless, {"device": "tpu"}, "unknown device"),
        (harmless, {"device": "cuda:99"}, "needs a GPU"),
        (harmless, {"budget": "soon"}, "budget must be"),
        (harmless, {"also": "values"}, "also doesn't take"),
        (harmless, {"allow": None}, "allow takes an oracle's name or a list of them; got None"),
        (harmless, {"min_fired": -1}, "min_fired must be a whole number"),
        (harmless, {"around": nn.ReLU()}, r"around takes \(module, args\)"),
        (harmless, {"programs": [1]}, "programs takes a strategy"),
        (RIGHT["on_program"], {"ir": "fx"}, "must be export or core"),
    ],
)
def test_bad_input_names_the_cause(subject, options, message):
    with pytest.raises(fxlab.UsageError, match=message):
        fxlab.check_pass(subject, **options)


class TiedCounter(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Module()
        self.inner.register_buffer("count", torch.zeros(2))
        self.register_buffer("count", self.inner.count)
        self.register_buffer("alike", torch.zeros(2))  # so that contents can't tell which is which

    def forward(self, x):
        return self.count.add_(x + self.alike)


def test_a_shared_buffer_may_lose_one_of_its_names():
    graph = fx.Graph()
    step = graph.call_function(torch.add, (graph.placeholder("x"), graph.get_attr("alike")))
    graph.output(graph.call_method("add_", (graph.get_attr("inner.count"), step)))
    eager = TiedCounter()
    fxlab.assert_equivalent(eager, fx.GraphModule(TiedCounter(), graph), (torch.ones(2),))
