"""A step's typed parts, and the source that is rendered from them."""

import random

import pytest
import torch

from fxgen.grow.builder import Builder
from fxgen.grow.generation import assemble
from fxgen.program.expressions import Ref, Spelling
from fxgen.program.parsing import parse
from fxgen.program.records import Step
from fxgen.strategies import make_settings


@pytest.mark.parametrize(
    "code",
    [
        "($0 + 1) // 2 * $1",
        "$0 - ($1 - $2)",
        "(-2) ** $0",
        "($0 ** $1) ** $2",
        "(-$0) ** 2",
        "-(-$0)",
        "($0 < 2) | ($0 > 3)",
        "($0 < 2) == $1",
        "($0[0] - 2).item()",
        "$0[:, 1:-1:2, Ellipsis, None]",
        "$0[(1,)]",
        "$0[:, 0] += -0.0",
        "$0[1:] = $1.detach()",
        "$3($0)[0]",
        'torch.full((2,), float("-inf"), dtype=torch.float16$device)',
        "torch.cond($1[0] > 3, lambda t: torch._check(t.item() > 0, lambda: 'no') or t, lambda t: -t, ($0,))",
    ],
)
def test_source_and_parsing_are_inverses(code):
    assert parse(code).code == code


def test_a_step_has_a_target_arguments_and_a_spelling():
    step = Step("sum", parse("$4.sum([0, $2.shape[1]], keepdim=True, dtype=torch.float64)"))
    operation = step.operation
    assert (operation.spelling, operation.target, operation.args[0]) == (Spelling.METHOD, "sum", Ref(4))
    assert step.keywords == ["keepdim", "dtype"]
    assert step.literals == [0, 1, True, torch.float64]
    assert (step.reads, step.value_reads) == ((4, 2), [4])


def test_scalars_that_python_calls_equal_make_different_steps():
    assert len({Step("add", parse(f"$0 + {scalar}")) for scalar in ("1", "1.0", "True", "1")}) == 3


def test_effects_come_from_the_operators_row():
    b = Builder(make_settings(), random.Random(0), {}, training=False)
    x, y = (b.fresh((2, 3), "float32", 0, kind="input") for _ in range(2))
    (noise,) = b.apply("rand_like", x)
    (viewed,) = b.apply("reshape_as", noise, y)
    (mask,) = b.apply("nonzero", viewed, controlled=False)
    assert [step.effects.draws for step in b.steps] == [True, False, False]
    assert [step.effects.data_dependent for step in b.steps] == [False, False, True]
    assert [step.value_reads for step in b.steps] == [[], [noise.id], [viewed.id]]
    uses = assemble(b, [viewed.id], "tuple").uses()
    assert (uses[noise.id], uses[viewed.id], uses[mask.id]) == (1, 2, 0)
