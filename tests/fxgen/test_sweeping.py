"""The list of single changes to a pattern."""

import random
import re
from functools import cache

import pytest
import torch

from fxgen import Program
from fxgen.mutations.linking import linked
from fxgen.mutations.rebuilding import rebuild
from fxgen.mutations.surgery import new_step
from fxgen.mutations.table import sweep, sweep_of_sizes
from fxgen.program import storage
from fxgen.program.calls import dynamic_dims
from fxgen.program.records import Leaf, Type
from fxgen.shrink import reduce
from fxgen.strategies import make_settings

SETTINGS = make_settings()


def chain(*ops, shape=(2, 3, 4, 4), settings=SETTINGS, **choices):
    steps = [new_step(op, position + 1, position, **choices) for position, op in enumerate(ops)]
    program = Program((Leaf(0, "input", Type(shape, "float32")),), tuple(steps), (len(ops),))
    return linked(program, settings, random.Random(0))


def applied(program, edits, settings=SETTINGS):
    return list(filter(None, (edit.applied(program, settings, random.Random(0)) for edit in edits)))


@cache
def swept(*ops):
    return applied(program := chain(*ops, dim=-1), sweep(program, SETTINGS))


@pytest.mark.parametrize(
    ("ops", "pattern"),
    [
        (("Conv2d", "BatchNorm2d"), r"(?s)ConvTranspose2d.*BatchNorm2d"),
        (("Conv2d", "BatchNorm2d"), r"padding_mode='circular'|momentum="),
        (("Conv2d", "BatchNorm2d"), r"(?s)self\.layer0\(x0\).*self\.layer0\(x1\)"),
        (("Conv2d", "BatchNorm2d"), r'getattr\(self, "0"\)'),
        (("matmul", "add"), r"alpha="),
        (("matmul", "add"), r"return t1, t0"),
        (("cumsum", "round"), r"cumsum\(.*dtype=torch.float64"),
        (("cumsum", "round"), r"decimals=-1"),
        (("cumsum", "round"), r"tensor\(\(\), torch.float32"),
        (("cumsum", "round"), r"fill='ties'"),
        (("cumsum", "round"), r"torch.rand\("),
        (("slice", "clamp"), r"\[.*-6:"),
        (("slice", "clamp"), r":9223372036854775807"),
        (("slice", "clamp"), r"clamp\(.*self\.b"),
        (("where",), r"where\(.*, 0\.5"),
    ],
)
def test_a_sweep_reaches(ops, pattern):
    assert any(re.search(pattern, program.source()) for program in swept(*ops))


@pytest.mark.parametrize("ops", [("Conv2d", "BatchNorm2d"), ("matmul", "add"), ("cumsum", "round"), ("slice", "clamp")])
def test_swept_programs_have_the_types_that_they_claim(ops):
    for program in swept(*ops):
        args, kwargs = program.example()
        outputs, types = torch.utils._pytree.tree_leaves(program.module()(*args, **kwargs)), program.types()
        claimed = [(types[value].shape, f"torch.{types[value].dtype}") for value in program.outputs]
        assert [(tuple(x.shape), str(x.dtype)) for x in outputs] == claimed, program


def test_a_written_step_is_stored_replayed_and_shrunk():
    program = next(program for program in swept("cumsum", "round") if "decimals=-1" in program.source())
    loaded = storage.load(storage.dump(program))
    assert rebuild(loaded, SETTINGS, random.Random(0)).source() == program.source()
    assert len(reduce(loaded, SETTINGS, lambda smaller: "decimals=-1" in smaller.source(), lambda: False)) == 1


def test_an_operand_is_written_to_through_a_view():
    programs = [program for program in swept("sin", "cos") if len(program) == 4]
    steps = next(p.steps for p in programs if [step.op for step in p.steps] == ["sin", "unsqueeze", "add_", "cos"])
    assert steps[1].reads[0] in (*steps[0].reads, *steps[0].ids) and steps[2].reads == tuple(steps[1].ids)


def test_a_sweep_keeps_to_the_settings():
    settings = make_settings(ops=["Conv1d", "relu"], mutation=False, dtypes=[torch.float32], finite=True)
    programs = applied(program := chain("Conv1d", "relu", settings=settings), sweep(program, settings), settings)
    assert len(programs) > 30 and all(map(settings.allows, programs))
    assert not any("Transpose" in program.source() for program in programs)


def test_a_symbolic_size_takes_a_literal_as_its_example():
    program = chain("narrow", shape=(5,), length=2, start=0)
    programs = applied(program, sweep_of_sizes(program, [3]))
    assert all(any(dynamic_dims(each)) for each in programs)
    assert {size for each in programs for _, size in each.bindings} == {5, 2, 3}
