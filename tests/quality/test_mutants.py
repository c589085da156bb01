"""Each faulty pass of the power benchmark is wrong on a tiny program, on which its twin fires and is right."""

from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.power.catalogue import MUTANTS
from tests.quality.test_more_mutants import WITNESSES as MORE_WITNESSES
from tests.quality.witness import Witness, assert_only_the_faulty_pass_is_wrong, floats, ints, judge

X, Y, CUBE = floats(2, 3), floats(2, 3).cos(), floats(3, 3, 3)


def batch_norm():
    module = nn.BatchNorm1d(2)
    module.running_var.fill_(4)
    module.running_mean.fill_(0.5)
    return module


def conv():
    module = nn.Conv1d(3, 2, 2)
    nn.init.ones_(module.bias)
    return module


def read_across_a_write(x):
    before = x.sin()
    x[0].add_(1)
    return before + x.sin() + x.cos() * x.cos()


def write_through_a_view(x):
    x.cos().add_(1)
    y = x.sin()
    y[0].mul_(2)
    return y


def read_then_count(self, x):
    y = x + self.count * 2
    self.count.add_(1)
    return y


def unused_draw(x):
    x.sin()
    torch.rand(3)
    return x + torch.rand(3)


def draws_used_in_reverse(x):
    sine, first, second = x.sin(), torch.rand(3), torch.rand(3)
    return (x * second).exp() + first + sine


def bounded(x, n):
    value = n[0].item()
    torch._check(value >= 1)
    torch._check(value <= 5)
    x.cos()
    return x.double() + x.double() * value


BOUNDS = {"args": (X, ints(3)), "others": tuple((X, ints(value)) for value in (0, 1, 5, 6))}
ROWS = {"args": (floats(4, 6),), "others": ((floats(5, 6),),), "dynamic": True}

WITNESSES = {
    "fold_negated_operand": Witness("values", lambda x, y: torch.add(x, -y, alpha=2), (X, Y)),
    "divide_by_reciprocal": Witness("values", lambda x: x / 3 + torch.div(x, 2, rounding_mode="floor"), (X,)),
    "fold_to_zeros": Witness("values", lambda x, n: (x * 0, n - n), (X / 0, ints(1, 2))),
    "collapse_idempotent_activations": Witness(
        "values", lambda x: x.relu().relu() + F.leaky_relu(F.leaky_relu(x)), (X,)
    ),
    "compose_permutes": Witness("values", lambda x: x.permute(1, 0, 2).permute(0, -1, 1), (CUBE,)),
    "drop_contiguous": Witness("raises", lambda x: (x.t().contiguous().view(6) + 1, x.t().contiguous() + 1), (X,)),
    "flatten_nested_cats": Witness(
        "structure", lambda x: (torch.cat([torch.cat([x, x])] * 2, 1), torch.cat([torch.cat([x, x]), x])), (X,)
    ),
    "sink_transpose_below_softmax": Witness("values", lambda x: x.transpose(0, 1).softmax(-1), (X,)),
    "collapse_cast_chains": Witness("values", lambda x: (x.int().float(), x.double().half()), (X,)),
    "drop_multiply_by_one": Witness("structure", lambda n: ((n * 1.0).neg(), (n * 1).neg()), (ints(1, 2),)),
    "drop_promoting_casts": Witness("structure", lambda x, y: (x.float() + y.sum(), x.float() + y), (X.half(), Y)),
    "scalars_to_tensors": Witness("structure", lambda n: n * 2.5, (ints(1, 2),)),
    "merge_sums": Witness("values", lambda x: x.sum(0).sum(1), (CUBE,)),
    "mean_to_sum": Witness("values", lambda x: x.mean((0, -1)), (CUBE,)),
    "decompose_softmax": Witness("values", lambda x: x.softmax(0), (X,)),
    "max_values_to_amax": Witness("structure", lambda x: x.max(1, keepdim=True).values, (X,)),
    "fuse_addmm": Witness("raises", lambda x, y: (x @ x + y[0], x @ x + y), (floats(3, 3), CUBE)),
    "fold_batch_norm_into_conv": Witness(
        "values", lambda self, x: self.norm(self.conv(x)), (CUBE,), attributes={"conv": conv(), "norm": batch_norm()}
    ),
    "fuse_silu": Witness("values", lambda x, y: (x * x.sigmoid(), x * y.sigmoid()), (X, Y)),
    "fuse_layer_and_relu": Witness(
        "values",
        lambda self, x: ((y := self.layer(x)).relu() + y, self.layer(x).relu()),
        (floats(8, 3, 8) * 9,),
        attributes={"layer": conv()},
    ),
    "drop_clones": Witness("aliasing", lambda x: (x.clone(), x.clone() + 1), (X,)),
    "eliminate_common_subexpressions": Witness("values", read_across_a_write, (X,)),
    "drop_dead_writes": Witness("values", write_through_a_view, (X,)),
    "fold_weight_expressions": Witness(
        "values",
        lambda self, x: read_then_count(self, x) + self.scale.exp(),
        (X,),
        attributes={"count": floats(3), "scale": floats(3)},
    ),
    "drop_inactive_dropout": Witness("values", lambda x: F.dropout(x, 0.5, True) + F.dropout(x, 0.5, False), (X,)),
    "eliminate_dead_code": Witness("values", unused_draw, (X,)),
    "fold_constructors": Witness("values", lambda x: x * torch.ones(3) + torch.rand(3), (X,)),
    "sink_to_first_use": Witness("values", draws_used_in_reverse, (X,)),
    "resolve_inferred_sizes": Witness("raises", lambda x: (x.reshape(-1), x[0].reshape(2, -1)), **ROWS),
    "drop_noop_reshapes": Witness("guard", lambda x: x.view(x.shape).sin().expand(3, -1, -1), **ROWS),
    "reuse_size_arithmetic": Witness("values", lambda x: x * (x.shape[0] // 2 * 2) + x.shape[0] * 3 // 3, **ROWS),
    "drop_empty_cat_inputs": Witness("structure", lambda x: torch.cat([x[0], x[x > 0], x[0, :0]]), (X,)),
    "drop_proven_asserts": Witness("checks", bounded, **BOUNDS),
    "deduplicate_asserts": Witness("checks", bounded, **BOUNDS),
    "make_bounds_strict": Witness("raises", bounded, **BOUNDS),
    "prune_unreachable": Witness("checks", bounded, **BOUNDS),
    "decompose_linear": Witness("health", lambda x, y: F.linear(x, y, y[:, 0]), (X, Y)),
    "decompose_leaky_relu": Witness("health", F.leaky_relu, (X,)),
    "square_by_multiplying": Witness("modified", lambda x: x**2 + x**3, (X,)),
    "reassociate_additions": Witness("health", lambda x, y: x + y + x.sin(), (X, Y)),
}
BY_NAME = {mutant.name: mutant for mutant in MUTANTS}


@pytest.mark.parametrize("name", WITNESSES)
def test_only_the_faulty_pass_is_wrong(name):
    assert_only_the_faulty_pass_is_wrong(BY_NAME[name], WITNESSES[name])


def write_between_matched_nodes(x, y):
    negated = -y
    y[0].add_(1)
    return x + negated


def write_after_a_copy(x):
    copied = x.clone()
    x[0].zero_()
    return copied + 1


def update_statistics(self, x):
    F.batch_norm(x, self.mean, self.var, training=True)
    return x + self.mean


HAZARDS = [
    ("fold_negated_operand", Witness("", write_between_matched_nodes, (X, Y))),
    ("drop_clones", Witness("", write_after_a_copy, (X,))),
    ("drop_clones", Witness("", lambda x: F.dropout(x.clone(), training=False), (X,))),
    ("drop_clones", Witness("", lambda x: x[:, :2].clone().view(4) + 1, (X,))),
    ("drop_contiguous", Witness("", lambda x: torch.rand_like(x.t().contiguous()), (X,))),
    ("sink_transpose_below_softmax", Witness("", lambda x: x.transpose(0, 1).softmax(0).view(6), (X,))),
    ("eliminate_common_subexpressions", Witness("", lambda n: (n + 1).neg() * (n + 1.0), (ints(1, 2),))),
    ("eliminate_common_subexpressions", Witness("", lambda x: (x.sin(), x.sin()[0]), (X,))),
    ("eliminate_dead_code", Witness("", update_statistics, (X,), attributes={"mean": floats(3), "var": Y[0].exp()})),
    ("fold_constructors", Witness("", lambda x: torch.zeros(2, 3).add_(x) * 2, (X,))),
]


@pytest.mark.parametrize(("name", "program"), HAZARDS)
def test_twins_leave_hazards_alone(name, program):
    assert judge(BY_NAME[name].twin, program, BY_NAME[name].ir) == (False, set())


def test_every_pass_has_a_witness():
    assert set(BY_NAME) == {*WITNESSES, *MORE_WITNESSES}


def test_the_catalogue_is_balanced():
    assert len({mutant.name for mutant in MUTANTS}) == len(MUTANTS) == 80
    assert set(Counter(mutant.category for mutant in MUTANTS).values()) == {8}
    assert {mutant.ir for mutant in MUTANTS} == {"export", "core", "aten", "fx"}
    assert sum(mutant.changes_rounding for mutant in MUTANTS) >= 10
