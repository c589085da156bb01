"""Witnesses for the half of the passes that test_mutants.py has none for."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.power.catalogue import MUTANTS
from tests.quality.witness import Witness, assert_only_the_faulty_pass_is_wrong, floats, ints

X, Y, IMAGE = floats(2, 4), floats(2, 4).exp(), floats(1, 1, 3, 3)


def view_outlives_its_base(x):
    y = x * 2
    row = y[0]
    return y.relu() + row + (x + 1).tanh()


def swap_halves(x):
    a, b = x.chunk(2, 1)
    return torch.cat([a, b], 1) * 2 + torch.cat([b, a], 1)


def assign_rows(x):
    y = x * 2
    y[0] += 1
    y[1] = y[0]
    return y


def centre_on_first_row(x):
    y = x * 2
    return (y - y[0]).sin(), x * 3 + 1


def reuse_noise(x):
    first = torch.rand_like(x) * 3
    noise = torch.randn_like(x)
    return first + noise * 2 + noise


def checked_count(x, n):
    value = n[0].item()
    torch._check(value >= 0)
    return x[x > 0].sum() * value


def source_is_written_later(x):
    y = x.sin()
    copied = y.repeat(1, 1)
    y.add_(1)
    return copied + y + torch.cat([x])


def three_checks(x, n):
    value = n[0].item()
    torch._check(value >= 0)
    torch._check(value <= 5)
    torch._check(value != 2)
    return x * value


CHECKS = {"args": (X, ints(3)), "others": tuple((X, ints(value)) for value in (-1, 0, 2, 5, 6))}

WITNESSES = {
    "invert_comparisons": Witness("values", lambda x, n: (~(x < 0), ~(n < 2)), (X.log(), ints(1, 2))),
    "merge_scalar_shifts": Witness("values", lambda x: x - 2 + 0.5, (X,)),
    "merge_slices": Witness("values", lambda x: x[::2][1:3], (floats(8),)),
    "drop_expand_before_broadcast": Witness(
        "structure", lambda x, y: (x.expand(2, 4) + x, x.expand(2, 4) + y), (X[0], Y)
    ),
    "fold_cast_into_sum": Witness("structure", lambda n: (n.int().sum(), n.float().sum(0)), (ints(1, 2),)),
    "activations_in_float32": Witness("values", lambda x: (x.double().tanh(), x.half().tanh()), (X,)),
    "decompose_variance": Witness("values", lambda x: x.var(1, correction=0), (X,)),
    "scale_after_extremum": Witness("values", lambda x: (x * -2).amax(1) + (x * 2).amax(1), (X,)),
    "fold_pad_into_conv": Witness(
        "values",
        lambda self, x: self.conv(F.pad(x, (1, 1), value=9.0)) + self.conv(F.pad(x, (1, 1))),
        (floats(1, 1, 3, 3),),
        attributes={"conv": nn.Conv2d(1, 4, 2)},
    ),
    "fuse_addcmul": Witness("values", lambda x, y: (x * y - x, x - x * y), (X, Y)),
    "activate_in_place": Witness("values", view_outlives_its_base, (X,)),
    "drop_noop_copies": Witness("values", source_is_written_later, (X,)),
    "share_repeated_calls": Witness("values", lambda x: F.dropout(x).sin() - F.dropout(x) + x.cos() * x.cos(), (X,)),
    "lower_rand_like": Witness("values", lambda x: (torch.rand_like(x), torch.rand_like(x.t())), (X,)),
    "flatten_to_reshape": Witness("raises", lambda x: (x.flatten(1), x[:0].flatten(1)), (floats(2, 2, 3),)),
    "normalise_negative_indices": Witness("values", lambda x: x[-1][-1], (X,), ((floats(3, 4),),), dynamic=True),
    "merge_adjacent_asserts": Witness("checks", three_checks, **CHECKS),
    "bounds_to_range_constraints": Witness("checks", three_checks, **CHECKS),
    "activate_before_reshaping": Witness("health", lambda x: x.reshape(8).relu(), (X,)),
    "prepack_linear_weights": Witness("health", lambda self, x: self.fc(x), (X,), attributes={"fc": nn.Linear(4, 3)}),
    "merge_clamps": Witness("values", lambda x: x.clamp(-2, -1).relu(), (X,)),
    "merge_powers": Witness("values", lambda x: (x**2).sqrt() + (x**2) ** 2, (X,)),
    "cancel_split_and_cat": Witness("values", swap_halves, (X,)),
    "unit_permutes_to_views": Witness("values", lambda x: (x.transpose(0, 1), x.transpose(0, 2)), (X[None],)),
    "match_comparison_dtypes": Witness("values", lambda n, x: n < x, (ints(2, 0, 0, 1), X)),
    "drop_rounding_before_cast": Witness("values", lambda x: (x.floor().long(), x.trunc().long()), (X,)),
    "lower_adaptive_pooling": Witness(
        "values", lambda x: (F.adaptive_avg_pool1d(x, 3), F.adaptive_avg_pool1d(x, 1)), (floats(2, 5),)
    ),
    "mean_before_cat": Witness("values", lambda x: torch.cat([x, x[:1]]).mean(0), (X,)),
    "fuse_sibling_linears": Witness(
        "values",
        lambda self, x: (self.q(x), self.k(x)),
        (X,),
        attributes={"q": nn.Linear(4, 3), "k": nn.Linear(4, 2, bias=False)},
    ),
    "fold_add_into_conv_bias": Witness(
        "values",
        lambda self, x, c: (self.conv(x) + c, self.conv(x) + c[:, None, None]),
        (IMAGE, floats(2)),
        attributes={"conv": nn.Conv2d(1, 2, 2)},
    ),
    "drop_self_copies": Witness("values", assign_rows, (X,)),
    "accumulate_in_place": Witness("raises", centre_on_first_row, (X,)),
    "decompose_dropout": Witness("values", lambda x: F.dropout(x, 0.0) + F.dropout(x, 0.3), (X,)),
    "fold_scale_into_draw": Witness("values", reuse_noise, (X,)),
    "strided_slices_to_gathers": Witness(
        "structure", lambda x: x[::2] + 1, (floats(6, 2),), ((floats(7, 2),),), dynamic=True
    ),
    "make_broadcasts_explicit": Witness("raises", lambda x: torch.cat([x + x[0], x]) * x[1], (X,), dynamic=True),
    "drop_nonnegative_size_asserts": Witness("checks", checked_count, (X, ints(3)), ((X, ints(-1)),)),
    "drop_unneeded_widening": Witness("raises", lambda x: (x.double().argmax(), x.double().half()), (X,)),
    "store_permuted_weights": Witness(
        "values", lambda self, x: self.b(self.a(x)), (X,), attributes={"a": nn.Linear(4, 4), "b": nn.Linear(4, 4)}
    ),
    "inline_layer_activations": Witness(
        "health",
        lambda self, x: self.act(self.act(self.fc(x)) + x),
        (X,),
        attributes={"fc": nn.Linear(4, 4), "act": nn.ReLU()},
    ),
}


@pytest.mark.parametrize("mutant", [m for m in MUTANTS if m.name in WITNESSES], ids=lambda mutant: mutant.name)
def test_only_the_faulty_pass_is_wrong(mutant):
    assert_only_the_faulty_pass_is_wrong(mutant, WITNESSES[mutant.name])
