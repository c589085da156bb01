"""Calls drawn from OpInfo."""

import json
import random

import pytest

from fxgen.grow.builder import Builder, Misfit
from fxgen.grow.chooser import NO_FOCUS, RulePicker
from fxgen.grow.generation import assemble, random_program, unused
from fxgen.mutations.variation import vary
from fxgen.ops.opinfo import caching, catalogue
from fxgen.ops.registered import rules_for
from fxgen.program import storage
from fxgen.program.calls import draw_call
from fxgen.strategies import make_settings
from properties.test_generator import assert_predictions_hold

pytestmark = pytest.mark.filterwarnings("ignore")


def test_nearly_every_entry_gives_a_program_that_runs_on_other_values_and_can_be_stored():
    settings, rng, made = make_settings(ops=["opinfo"]), random.Random(0), 0
    for name in catalogue():
        b = Builder(settings, rng, {}, training=False)
        try:
            b.apply("opinfo", operator=name)
        except Misfit:
            continue
        program = assemble(b, unused(b), "tuple")
        program = storage.load(json.loads(json.dumps(storage.dump(program)))) if made % 10 == 0 else program
        assert_predictions_hold(program, draw_call(program, rng), "cpu")
        made += 1
    assert made >= 0.97 * len(catalogue()) > 650


def test_its_calls_mix_with_others_and_can_be_varied():
    settings, rng = make_settings(ops=["opinfo", "add", "transpose", "slice", "mul_"], finite=True), random.Random(0)
    for _ in range(100):
        program = vary(random_program(settings, rng, moves=3), settings, rng)
        assert settings.allows(program)
        assert_predictions_hold(program, draw_call(program, rng, smallest=0), "cpu")


def test_many_calls_adapt_to_the_operand_that_they_are_offered():
    settings, taken = make_settings(ops=["opinfo"]), 0
    for seed in range(200):
        chooser = RulePicker(b := Builder(settings, random.Random(seed), {}, training=False), NO_FOCUS)
        chooser.single(x := b.fresh((7, 6), "float32", 0))
        taken += x.id in b.steps[0].reads
    assert taken >= 60


def test_it_has_a_small_share_of_default_programs():
    settings, rng = make_settings(), random.Random(0)
    steps = [step.op for _ in range(500) for step in random_program(settings, rng).steps]
    assert 0 < steps.count("opinfo") < 0.02 * len(steps)


@pytest.mark.parametrize(
    ("name", "text"),
    [("opinfo::linalg.cholesky", "torch.linalg.cholesky("), ("aten::convolution_backward", "convolution_backward")],
)
def test_an_entry_can_be_named(name, text):
    rules = {key: rule for key, rule in rules_for(name).items() if "#opinfo" in key}
    b = Builder(make_settings(ops=[name]), random.Random(0), {}, training=False)
    b.apply(*rules)
    assert text in b.steps[0].code


@pytest.mark.parametrize("state", ["missing", "cut short", "unwritable"])
def test_the_state_of_the_cache_does_not_change_the_calls(state, tmp_path, monkeypatch):
    warm, harvests = catalogue(), []
    (tmp_path / "file").write_text('{"abs": [')
    path = tmp_path / {"missing": "new/calls", "cut short": "file", "unwritable": "file/calls"}[state]
    monkeypatch.setattr(caching, "cache_file", lambda: path)
    monkeypatch.setattr(caching, "_harvested", lambda: harvests.append(1) or json.dumps(warm))
    assert catalogue.__wrapped__() == catalogue.__wrapped__() == warm
    assert len(harvests) == (2 if state == "unwritable" else 1)
