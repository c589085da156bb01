"""Model blocks, computed arguments and generated branches."""

import random
from collections import Counter

import pytest
import torch
import torch.nn.functional as F

from fxgen.grow import block_table, blocks, flows
from fxgen.grow.builder import Builder
from fxgen.grow.chooser import NO_FOCUS, Focus, RulePicker
from fxgen.grow.generation import assemble, random_program, unused
from fxgen.program.calls import draw_call
from fxgen.program.running import plain_cond
from fxgen.program.sizes import depends_on_data
from fxgen.strategies import make_settings
from properties.test_generator import assert_predictions_hold

pytestmark = pytest.mark.filterwarnings("ignore")


def grown(idiom, count=40, focus=NO_FOCUS, **options):
    settings = make_settings(**options)
    for seed in range(count):
        chooser = RulePicker(b := Builder(settings, random.Random(seed), {}, training=False), focus)
        chooser.attempt(lambda chooser=chooser: idiom(chooser))
        yield assemble(b, unused(b), "tuple")


def written(block, **options):
    return grown(lambda chooser: block(blocks.Writer(chooser)), **options)


@pytest.mark.parametrize("block", block_table.BLOCKS, ids=lambda block: block.__name__)
def test_a_block_is_valid_and_holds_the_operators_that_draw_it(block):
    programs = list(written(block))
    for program in programs:
        assert_predictions_hold(program, draw_call(program, random.Random(0)), "cpu")
    used = {step.op for program in programs for step in program.steps}
    assert all(used.intersection(group.split("|")) for group in block_table.BLOCKS[block].split())


def is_rms_norm(program):
    module, (args, kwargs) = program.module(), program.example()
    inputs, gains = [*args, *kwargs.values()], list(module.parameters())
    result = module(*args, **kwargs)
    if not isinstance(result, torch.Tensor) or len(gains) != 1 or result.shape != inputs[0].shape:
        return False
    x = sum(inputs)
    wanted = [F.rms_norm(x, x.shape[-1:], gain, eps) for gain in (gains[0], gains[0] + 1) for eps in (1e-6, 0.1)]
    return any(torch.allclose(result.float(), each, atol=1e-3) for each in wanted)


def test_most_rms_norms_are_exact_and_some_are_near_misses():
    exact = [is_rms_norm(program) for program in written(blocks.rms_norm, count=80, dtypes=[torch.float32])]
    assert 0.6 < sum(exact) / len(exact) < 0.97


def test_a_focus_on_a_blocks_operators_draws_it_more_often():
    def with_rsqrt_of_mean(focus):
        settings, rng = make_settings(), random.Random(0)
        programs = [random_program(settings, rng, focus, 2) for _ in range(150)]
        return sum("mean add rsqrt mul" in " ".join(step.op for step in program.steps) for program in programs)

    assert with_rsqrt_of_mean(Focus(("rsqrt", "mean"), {"chain": 0})) >= 5 + 2 * with_rsqrt_of_mean(NO_FOCUS)


def takers(programs, wanted):
    """The operators that read a value for which `wanted(its step, its type)` holds."""
    found = Counter()
    for program in programs:
        assert_predictions_hold(program, draw_call(program, random.Random(0)), "cpu")
        values = {value for step in program.steps for value, kind in step.results if wanted(step, kind)}
        found.update(step.op for step in program.steps if values.intersection(step.reads))
    return set(found)


def test_data_dependent_sizes_reach_views_indexing_scatter_and_constructors():
    programs = [*grown(flows.data_size, 300), *grown(flows.positions, 150)]
    found = takers(programs, lambda step, kind: any(map(depends_on_data, kind.shape or ())))
    assert found >= {"reshape", "slice", "index", "index_add", "scatter_add", "zeros", "transpose"}


def test_numbers_from_data_reach_ordinary_operators():
    found = takers(grown(flows.scalar, 200), lambda step, kind: step.op == "item")
    assert found >= {f"{name}_by_size" for name in ("slice", "select", "narrow", "expand", "pad", "full", "clamp")}


def test_indices_that_were_written_to_are_indices_no_more():
    b = Builder(make_settings(), random.Random(0), {}, training=False)
    (order,) = b.apply("randperm", size=3)
    x = b.fresh((3,), "float32", 0)
    b.apply("index", x, order)
    b.apply("add_", order, with_scalar=True, scalar=7)
    b.apply("index", x, order)
    assert [order.id in step.reads for step in b.steps if step.op == "index"] == [True, False]


def test_a_branch_holds_the_operators_in_focus_and_its_graph_agrees():
    def cond(chooser):
        chooser.builder.apply("cond", way="generated")

    programs = [program for program in grown(cond, 20, Focus(("linear",))) if program.steps]
    assert sum("F.linear(" in program.steps[0].code for program in programs) >= 8
    with plain_cond():
        for program in programs:
            assert_predictions_hold(program, draw_call(program, random.Random(0)), "cpu")
    args, kwargs = programs[0].example()
    results = programs[0].graph()(*args, *kwargs.values()), programs[0].module()(*args, **kwargs)
    torch.testing.assert_close(*results, equal_nan=True)
