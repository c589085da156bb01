"""The quick trial runs the same programs as the ordinary one, and lets no plain error through."""

from dataclasses import replace

import pytest
import torch
from torch import nn

from fxgen.toolkit import Call, Dice, Focus, import_module, make_settings, plain_cond, random_program
from fxlab import Subject
from fxlab.irs.direct import direct_graph, direct_module, inputs_of
from fxlab.irs.export import EXPORT
from fxlab.irs.ir import flat
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan
from tests.engine.test_roles import inserts

aten = torch.ops.aten


def test_steps_that_are_run_directly_do_what_the_module_does():
    for program in (random_program(make_settings(), Dice(seed), Focus(), 3) for seed in range(60)):
        with torch.no_grad(), plain_cond():
            torch.manual_seed(0)
            expected = program.module()(*flat(program.example()))
            torch.manual_seed(0)
            actual = direct_module(program)(*inputs_of(program, Call(program.bindings)))
        torch.testing.assert_close(actual, expected, equal_nan=True, rtol=0, atol=0)
        assert direct_graph(program).code == program.graph().code


def test_tensors_and_layers_that_are_too_large_to_keep_are_made_afresh():
    program = import_module(nn.Sequential(nn.Linear(200, 100)), (torch.ones(100, 200),), make_settings())[0]
    inputs = inputs_of(program, Call(program.bindings))
    assert inputs[0].numel() == 20_000
    assert torch.equal(direct_module(program)(*inputs), program.module()(*flat(program.example())))


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(3, 4))

    def forward(self, x):
        self.total.add_(x)
        return torch.clone(x), torch.neg(x)


def replacing(name, function):
    def rewrite(gm):
        for node in gm.graph.nodes:
            if node.op.startswith("call") and getattr(node.target, "__name__", node.target).split(".")[0] == name:
                node.op, node.target = "call_function", function

    return rewrite


def unwatched(subject, ir, program, allow=("health",)):
    """The verdict once the first firing, which gets the ordinary trial, has been seen."""
    plan = make_plan(subject, CheckOptions(ir=ir, allow=allow))
    case = plan.case(program, plan.irs[0].sketch or plan.irs[0])
    plan.subject.judge(case)
    return plan.subject.judge(replace(case, watched=False))


@pytest.fixture(scope="module")
def counting():
    return import_module(Counting(), (torch.ones(3, 4),), make_settings())[0]


@pytest.mark.parametrize("ir", ["fx", "export", "dynamo"])
@pytest.mark.parametrize(
    ("name", "function", "kind"),
    [
        ("neg", torch.negative, None),
        ("neg", torch.abs, "values"),
        ("neg", lambda x: -x.nan_to_num(0, torch.inf, -torch.inf), "values"),
        ("neg", lambda x: -x.double(), "structure"),
        ("neg", lambda x: x.neg_().clone(), "state"),
        ("clone", torch.detach, "aliasing"),
        ("add_", torch.add, "state"),
    ],
)
def test_only_a_right_rewrite_gets_through(counting, ir, name, function, kind):
    verdict = unwatched(replacing(name, function), ir, counting)
    assert verdict.fired and verdict.screened == (kind is None)
    assert (verdict.mismatch and verdict.mismatch.kind) == kind


def test_a_stale_shape_is_doubted(counting):
    def forgets_metadata(gm):
        for node in gm.graph.find_nodes(op="call_function", target=aten.neg.default):
            node.target, node.meta["val"] = aten.negative.default, node.meta["val"].t()

    assert unwatched(forgets_metadata, "export", counting, allow=()).mismatch.origin == "stale meta"
    assert unwatched(forgets_metadata, "export", counting).screened


class Sized(nn.Module):
    def forward(self, x):
        picked = x.nonzero()
        return x.reshape(x.shape[0] * 4) / (x.shape[0] + 1), x.new_ones(picked.shape[0])


@pytest.fixture(scope="module")
def sized():
    exported = torch.export.export(Sized(), (torch.ones(3, 4),), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    return make_plan(lambda gm: None, CheckOptions(around=exported)).own_programs[0]


def test_a_sketch_has_symbolic_sizes_and_their_arithmetic(sized):
    graph = EXPORT.sketch.capture(sized, "cpu").gm.graph
    (x,), (flattened, ones) = graph.find_nodes(op="placeholder"), graph.output_node().args[0]
    rows = x.meta["val"].shape[0].node.expr
    assert rows.is_Symbol and flattened.meta["val"].shape[0].node.expr == 4 * rows
    assert flattened.args[1].meta["val"].node.expr == rows + 1
    assert ones.meta["val"].shape[0].node.hint is None


def test_a_sketch_shows_a_size_that_was_baked_in(sized):
    def bake(gm):
        for node in gm.graph.find_nodes(op="call_function", target=aten.div.Tensor):
            node.update_arg(1, node.args[1].meta["val"].node.hint)

    assert unwatched(bake, "export", sized).mismatch.kind == "sizes"


def test_a_sketch_shows_an_inserter_that_leaves_out_a_check_on_input_sizes():
    settings = make_settings(ops=["size", "check", "scale_by_size"], max_ops=3, data_dependent=True)
    programs = (random_program(settings, Dice(seed), Focus(symbolic=1, openings=("relations",))) for seed in range(999))
    program = next(
        each for each in programs if [step.condition for step in each.steps if step.condition] == ["(s0) <= 5"]
    )
    right, wrong = (Subject(fn, inserts_asserts=True) for fn in (inserts, lambda gm: None))
    assert unwatched(right, "aten", program).screened
    assert unwatched(wrong, "aten", program).mismatch.kind == "checks"
