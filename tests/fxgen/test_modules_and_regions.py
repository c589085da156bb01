"""Modules as people write them, regions, loops and the rarer dtypes: each has its share, and does what it says."""

import json
import random
from dataclasses import replace

import pytest
import torch
from torch import nn

import fxgen
from fxgen.grow.backward import backward
from fxgen.grow.blocks import Writer
from fxgen.grow.builder import Builder
from fxgen.grow.chooser import NO_FOCUS, Focus, RulePicker
from fxgen.grow.generation import assemble, random_program
from fxgen.ops import TABLE
from fxgen.program import storage
from fxgen.program.running import plain_cond
from fxgen.program.signature import tensor_inputs
from fxgen.strategies import make_settings
from fxgen.toolkit import reduce
from fxlab.oracles.observation import named_leaves
from fxlab.scripts.script import Script
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan

pytestmark = pytest.mark.filterwarnings("ignore")
SETTINGS = make_settings()


def in_source(*texts):
    return lambda program, source: any(text in source for text in texts)


def with_step(test):
    return lambda program, source: any(map(test, program.steps))


def with_dtype(word):
    return lambda program, source: any(word in kind.dtype for kind in program.types().values())


def is_passed(kind):
    return lambda program, source: any(isinstance(x, kind) for x in flat(program.example()))


def flat(inputs):
    return [*inputs.args, *inputs.kwargs.values()]


def writes_after_a_read(program, source):
    leaves = {leaf.id for leaf in program.leaves if leaf.kind == "input"}
    read = set()
    for step in program.steps:
        if step.writes in read & leaves:
            return True
        read.update(step.value_reads if step.writes is None else ())
    return False


def mixes_modes(program, source):
    return "layer(" in source and len({module.training for module in program.module().modules()}) > 1


# Each with the least share of programs, in per cent.
FEATURES = {
    "Sequential": (in_source("nn.Sequential("), 1),
    "ModuleList": (in_source("nn.ModuleList("), 5),
    "ModuleDict": (in_source("nn.ModuleDict("), 5),
    "ParameterList or ParameterDict": (in_source("nn.ParameterList(", "nn.ParameterDict("), 3),
    "forward hooks": (in_source("register_forward_hook"), 2),
    "forward pre-hooks": (in_source("register_forward_pre_hook"), 2),
    "parametrizations": (in_source("nn.utils.parametriz"), 1),
    "frozen parameters": (in_source("requires_grad=False", "requires_grad_(False)"), 3),
    "non-persistent buffers": (in_source("persistent=False"), 3),
    "mixed modes": (mixes_modes, 0.5),
    "three levels of nesting": (with_step(lambda step: step.scope.count(".") > 1), 3),
    "recurrent layers": (in_source("nn.RNN", "nn.GRU", "nn.LSTM"), 0.5),
    "attention layers": (in_source("nn.MultiheadAttention", "nn.Transformer"), 0.2),
    "None as an input": (is_passed(type(None)), 0.5),
    "a number as an input": (is_passed(int | float), 0.5),
    "containers as inputs": (is_passed(list | dict), 2),
    "inputs that alias": (in_source("(shared0 := "), 1),
    "inputs that need gradients": (in_source(".requires_grad_()"), 2),
    "while_loop": (in_source("torch.while_loop("), 0.2),
    "scan": (in_source(".scan("), 0.2),
    "map": (in_source(".map("), 0.2),
    "nested cond": (with_step(lambda step: step.code.count("torch.cond(") > 1), 0.1),
    "autocast": (in_source("with torch.autocast("), 1),
    "no_grad": (in_source("with torch.no_grad():"), 1),
    "checkpoints": (in_source("use_reentrant=False"), 1),
    "autograd functions": (in_source("torch.autograd.Function"), 1),
    "backward operators": (with_step(lambda step: "_backward" in step.op), 1),
    "complex tensors": (with_dtype("complex"), 2),
    "float8 tensors": (with_dtype("float8"), 0.5),
    "view(dtype)": (with_step(lambda step: step.op == "view_dtype"), 1),
    "a write to an input after a read": (writes_after_a_read, 3),
}


@pytest.fixture(scope="module")
def drawn():
    programs = [random_program(SETTINGS, random.Random(seed), moves=4) for seed in range(2000)]
    return [(program, program.source()) for program in programs]


def having(drawn, feature):
    return (program for program, source in drawn if FEATURES[feature][0](program, source))


@pytest.mark.parametrize("feature", FEATURES)
def test_each_feature_has_its_share(drawn, feature):
    needed = round(FEATURES[feature][1] / 100 * len(drawn))
    assert len(list(zip(range(needed), having(drawn, feature)))) == needed


def test_costly_features_stay_rare(drawn):
    costly = ("control", "recurrent", "collective")
    families = [{TABLE[step.op].family for step in program.steps} for program, _ in drawn]
    assert sum(not each.isdisjoint(costly) for each in families) < 0.08 * len(drawn)
    assert not any("collective" in each for each in families)


def results_of(net, inputs):
    torch.manual_seed(0)
    with plain_cond(), torch.no_grad():
        values = [value for _, value in named_leaves(net(*inputs[0], **inputs[1]))]
    return [x.to(torch.complex128) for x in values]


@pytest.mark.parametrize("feature", FEATURES)
def test_the_source_the_graph_and_the_stored_program_are_the_module(drawn, feature):
    program, namespace = min((each for _, each in zip(range(3), having(drawn, feature))), key=len), {}
    exec(program.source(), namespace)
    expected = results_of(program.module(), program.example())
    for net, inputs in [(namespace["Net"](), namespace["example"]()), (program.graph(), program.example())]:
        torch.testing.assert_close(results_of(net, inputs), expected, rtol=0, atol=0, equal_nan=True)
    assert storage.load(json.loads(json.dumps(storage.dump(program)))) == program


@pytest.mark.parametrize("feature", ["forward hooks", "Sequential", "autocast", "scan", "None as an input"])
def test_shrinking_keeps_a_feature_that_is_needed_and_drops_the_rest(drawn, feature):
    has = FEATURES[feature][0]
    program = next(each for each in having(drawn, feature) if len(each) > 4)
    small = reduce(program, SETTINGS, lambda each: has(each, each.source()), lambda: False)
    assert has(small, small.source()) and len(small) <= 2
    assert sum(len(leaf.traits) for leaf in small.leaves) <= (feature in ("forward hooks", "None as an input"))


def test_tensor_inputs_computes_the_same(drawn):
    for feature in ("None as an input", "a number as an input", "containers as inputs"):
        plain = tensor_inputs(program := next(having(drawn, feature)))
        assert all(isinstance(x, torch.Tensor) for x in flat(plain.example()))
        expected = results_of(program.module(), program.example())
        torch.testing.assert_close(results_of(plain.module(), plain.example()), expected, equal_nan=True)


def test_tensor_inputs_can_be_asked_for():
    programs = [random_program(replace(SETTINGS, tensor_inputs=True), random.Random(seed)) for seed in range(200)]
    assert all(isinstance(x, torch.Tensor) for program in programs for x in flat(program.example()))


def test_aliased_inputs_share_their_memory(drawn):
    def shares(program):
        tensors = [x for _, x in named_leaves(flat(program.example())) if isinstance(x, torch.Tensor) and x.numel()]
        return len({x.data_ptr() for x in tensors}) < len(tensors)

    assert sum(map(shares, having(drawn, "inputs that alias"))) >= 10


@pytest.mark.parametrize("name", [name for name in fxgen.operators() if name[0].isupper()])
def test_each_layer_gives_the_shapes_that_its_rule_says(name):
    settings = make_settings(1, 1, [name])
    for seed in range(6):
        program = random_program(settings, random.Random(seed))
        program = replace(program, outputs=tuple(program.steps[0].ids), container="list")
        net, (args, kwargs), types = program.module(), program.example(), program.types()
        assert any(isinstance(module, getattr(nn, name)) for module in net.modules())
        for value, real in zip(program.outputs, net(*args, **kwargs)):
            sizes = [
                size
                if isinstance(size, int)
                else size.subs({s: dict(program.bindings)[s.name] for s in size.free_symbols})
                for size in types[value].shape
            ]
            assert sizes == list(real.shape)


def test_a_backward_block_computes_what_autograd_does():
    for seed in range(25):
        b = Builder(make_settings(max_ops=40, dtypes=[torch.float64]), random.Random(seed), {}, training=False)
        writer = Writer(RulePicker(b, NO_FOCUS))
        writer.slips, b.odd_layouts = 0, 0
        backward(writer)
        x, *_, gradient = (leaf.id for leaf in b.leaves.values() if leaf.kind == "input")
        result = [step for step in b.steps if max(step.reads) < gradient and step.ids[0] < gradient][-1].ids[0]
        program = assemble(b, [result, b.steps[-1].ids[0]], "tuple")
        args, kwargs = program.example()
        by_leaf = dict(zip((leaf.id for leaf in program.input_leaves()), [*args, *kwargs.values()]))
        by_leaf[x].requires_grad_()
        y, found = program.module()(*args, **kwargs)
        torch.testing.assert_close(found, *torch.autograd.grad(y, by_leaf[x], by_leaf[gradient]))


@pytest.mark.parametrize(
    ("named", "feature"),
    [("wrap_with_autocast", "autocast"), ("wrap_with_set_grad_enabled", "no_grad"), ("view", "view(dtype)")],
)
def test_a_focus_on_an_operator_brings_its_feature(named, feature):
    programs = [random_program(SETTINGS, random.Random(seed), Focus((named,) * 20)) for seed in range(40)]
    assert sum(FEATURES[feature][0](program, program.source()) for program in programs) >= 10


def returns_the_first_plus_one(gm):
    output = gm.graph.output_node()
    first = output.all_input_nodes[0]
    with gm.graph.inserting_before(output):
        output.replace_input_with(first, gm.graph.call_function(torch.add, (first, 1)))


@pytest.mark.parametrize("feature", FEATURES)
def test_a_reproducer_fails_with_the_pass_and_holds_without_it(drawn, feature):
    plan = make_plan(returns_the_first_plus_one, CheckOptions(ir="fx"))
    cases = (plan.case(program, plan.irs[0]) for program in having(drawn, feature))
    judged = ((case, plan.subject.judge(case)) for case in cases)
    script = Script(*next(pair for pair in judged if pair[1].failed and pair[1].mismatch.kind == "values"))
    text = script.text("", plan.subject.script(script))

    def run(source):
        exec(source, namespace := {"__name__": "reproducer"})
        with plain_cond():
            namespace["test_reproducer"]()

    with pytest.raises(AssertionError):
        run(text)
    run(text.replace("gm = transform(gm, inputs)", "pass"))
