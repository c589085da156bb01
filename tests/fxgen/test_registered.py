"""Operators that have no rule of their own, generated from their schemas."""

import json
import random
import subprocess
import sys

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from hypothesis.errors import InvalidArgument

import tests.fxgen.library_operators  # noqa: F401
from fxgen.calls.observing import Operand
from fxgen.calls.vetting import Unfit, vet
from fxgen.grow.builder import Builder
from fxgen.grow.chooser import Focus
from fxgen.grow.generation import random_program
from fxgen.mutations.variation import vary
from fxgen.ops.registered import rules_for
from fxgen.program import storage
from fxgen.program.calls import draw_call
from fxgen.strategies import make_settings
from properties.test_generator import assert_predictions_hold

pytestmark = pytest.mark.filterwarnings("ignore")


def programs_with(name, count=12):
    settings, rng = make_settings(ops=[name, "add", "transpose", "slice"]), random.Random(0)
    focus = Focus(tuple(rules_for(name)))
    drawn = [random_program(settings, rng, focus, 2) for _ in range(count)]
    drawn += [vary(program, settings, rng, focus) for program in drawn]
    return [program for program in drawn if any(step.op in focus.ops for step in program.steps)]


@pytest.mark.parametrize(
    "name",
    [
        "aten::permute_copy",
        "aten::convolution.default",
        "quantized_decomposed::quantize_per_tensor.tensor2",
        "fxgen_tests::add_norm",
        "fxgen_tests::picky",
        "fxgen_tests::deadly",
    ],
)
def test_programs_with_it_are_valid_and_can_be_stored(name):
    programs, rng = programs_with(name), random.Random(0)
    assert len(programs) >= 12
    for program in programs:
        stored = storage.load(json.loads(json.dumps(storage.dump(program))))
        assert_predictions_hold(stored, draw_call(stored, rng, smallest=0), "cpu")


def test_it_takes_the_operand_that_it_is_offered():
    b = Builder(make_settings(ops=["aten::permute_copy"]), random.Random(0), {}, False)
    x = b.fresh((5, 2, 7), "float32", 0)
    shapes = {b.apply("permute_copy#aten.default", x)[0].shape for _ in range(15)}
    assert all(step.reads == (x.id,) for step in b.steps)
    assert len(shapes) >= 3
    assert all(sorted(shape) == [2, 5, 7] for shape in shapes)


def test_a_writing_operator_is_known_to_write_and_its_source_stands_alone():
    program = programs_with("fxgen_tests::add_norm")[0]
    assert all(step.writes is not None for step in program.steps if "add_norm" in step.op)
    script = f"{program.source()}\nargs, kwargs = example()\nNet()(*args, **kwargs)"
    subprocess.run([sys.executable, "-c", script], check=True)
    with pytest.raises(InvalidArgument, match="no operator is left"):
        make_settings(ops=["fxgen_tests::add_norm"], mutation=False)


@pytest.mark.parametrize("name", ["aten::nope", "nope", "aten::add.int", "aten::resize_", "fxgen_tests::unwritten"])
def test_what_cannot_be_generated_has_no_rules(name):
    assert not rules_for(name)
    with pytest.raises(InvalidArgument, match=name):
        make_settings(ops=[name])


def test_searching_leaves_the_random_state_alone():
    before = torch.get_rng_state()
    (rule,) = rules_for("aten::rand_like.default").values()
    assert rule.needs == ("randomness",)
    assert torch.equal(before, torch.get_rng_state())


def test_a_call_that_sets_a_gradient_is_unfit():
    def sets_grad(tensors):
        tensors[0].grad = tensors[0].clone()
        return tensors[0] + 1

    with pytest.raises(Unfit, match="grad"):
        vet(sets_grad, [Operand((2,), "float32")])
