"""The reducer leaves only what a failure needs."""

import random
from dataclasses import replace

import pytest
import torch

from fxgen.grow.builder import Builder
from fxgen.grow.generation import assemble
from fxgen.program.records import Leaf, Type
from fxgen.program.sizes import symbol
from fxgen.shrink import reduce, unusual_features
from fxgen.strategies import make_settings

SETTINGS = make_settings()
S0, S1 = symbol("s0"), symbol("s1")


def odd_sum(settings=SETTINGS):
    b = Builder(settings, random.Random(0), {"s0": 3, "s1": 4}, training=True)
    x = b.add_leaf(Leaf(b.new_id(), "input", Type((S0, S1), "float64"), layout="transposed", keyword=True))
    y = b.add_leaf(Leaf(b.new_id(), "input", Type((S0, S1), "float16"), layout="sliced", keyword=True))
    b.scope = "block0"
    return assemble(b, [b.apply("add", x, y, with_scalar=False, swapped=False)[0].id], "dict")


@pytest.mark.parametrize(
    ("needed", "left"),
    [
        (lambda x, y: x.layout == "transposed", 1),
        (lambda x, y: y.keyword, 1),
        (lambda x, y: y.type.dtype == "float16", 1),
        (lambda x, y: x.type.dtype == "float64" and y.layout == "sliced", 2),
        (lambda x, y: x.type.shape[1:] == y.type.shape[1:] == (S1,), 2),
    ],
)
def test_only_the_features_that_a_failure_needs_are_left(needed, left):
    def fails(program):
        leaves = {leaf.id: leaf for leaf in program.leaves}
        return len(program) == 1 and set(leaves) == {0, 1} and needed(leaves[0], leaves[1])

    assert unusual_features(reduce(odd_sum(), SETTINGS, fails, lambda: False), SETTINGS) == left


def test_one_dimension_is_fixed_while_another_keeps_the_same_symbol():
    b = Builder(SETTINGS, random.Random(0), {"s0": 3}, training=False)
    x = b.add_leaf(Leaf(b.new_id(), "input", Type((S0, S0), "float32")))
    program = assemble(b, [b.apply("neg", x)[0].id], "tuple")
    smallest = reduce(program, SETTINGS, lambda p: len(p) and S0 in p.leaves[0].type.shape[1:], lambda: False)
    assert smallest.leaves[0].type.shape == (3, S0)


def test_reduction_stays_within_the_dtypes_asked_for():
    settings = make_settings(dtypes=[torch.float64, torch.float16])
    smallest = reduce(replace(odd_sum(settings), training=False), settings, len, lambda: False)
    assert {leaf.type.dtype for leaf in smallest.leaves} == {"float64"}
