import random
import sys

import pytest

from fxgen.grow.generation import Focus, random_program
from fxgen.mutations.steering import StepSpec, alone, with_value
from fxgen.strategies import make_settings


def test_a_huge_bound_becomes_no_size_of_a_layer_or_an_input():
    settings = make_settings(max_ops=1, ops=["Linear"], symbolic=False)
    for seed in range(20):
        rng = random.Random(seed)
        program = random_program(settings, rng, Focus(), 1)
        width = program.steps[0].results[0][1].shape[-1]
        assert with_value(program, [0], width, sys.maxsize - 1, settings, rng) is None
    assert any(with_value(program, [0], width, width + 1, settings, rng) for _ in range(10))


@pytest.mark.parametrize(
    ("rule", "overload", "is_called"),
    [
        ("neg", "abs.default", True),
        ("unsqueeze", "view.dtype", False),  # torch would take the dimension for a dtype
        ("neg", "empty_like.default", False),
    ],
)
def test_an_overload_takes_a_rule_s_place_only_if_its_result_is_defined(rule, overload, is_called):
    maker = StepSpec(rule, {"infix": False}, f"torch.ops.aten.{overload}")
    programs = [alone(maker, make_settings(), random.Random(seed)) for seed in range(20)]
    assert any(overload in program.source() for program in programs if program) == is_called
