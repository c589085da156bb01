"""The held-out rows of the catalogue, two a category."""

from functools import partial

from benchmarks.power.held_out import arithmetic, effectful, structure
from benchmarks.power.mutant import pair

_pair = partial(pair, held_out=True)

HELD_OUT = (
    _pair("algebra", arithmetic.invert_comparisons, "aten", "Inverts float comparisons, which are all false on NaN."),
    _pair("algebra", arithmetic.merge_scalar_shifts, "export", "Gives the inner constant the outer sign.", rounds=True),
    _pair("layout", structure.merge_slices, "export", "Doesn't scale the second start by the first step."),
    _pair("layout", structure.drop_expand_before_broadcast, "export", "Drops an expand that sets the result's shape."),
    _pair("casts", arithmetic.fold_cast_into_sum, "export", "Forgets that small integers sum to int64.", rounds=True),
    _pair("casts", arithmetic.activations_in_float32, "export", "Narrows float64 to float32 as well.", rounds=True),
    _pair("reductions", arithmetic.decompose_variance, "export", "Takes a correction of 0 as missing.", rounds=True),
    _pair("reductions", arithmetic.scale_after_extremum, "core", "Moves a negative factor past a maximum."),
    _pair("fusion", arithmetic.fold_pad_into_conv, "export", "Ignores the padding's fill value.", rounds=True),
    _pair("fusion", arithmetic.fuse_addcmul, "export", "Treats b * c - a as a - b * c.", rounds=True),
    _pair("aliasing", effectful.activate_in_place, "export", "Overwrites a tensor whose view is read later."),
    _pair("aliasing", effectful.drop_noop_copies, "export", "Looks for writes to the copy but not to its source."),
    _pair("randomness", effectful.share_repeated_calls, "export", "Knows random operators by name, missing dropout."),
    _pair("randomness", effectful.lower_rand_like, "export", "Ignores strides, which decide where each draw lands."),
    _pair("dynamic_shapes", structure.flatten_to_reshape, "export", "Uses -1 beside a size of 0, which is ambiguous."),
    _pair("dynamic_shapes", structure.normalise_negative_indices, "export", "Counts back from the traced size."),
    _pair("asserts", effectful.merge_adjacent_asserts, "export", "Keeps only the last two conditions of a run."),
    _pair("asserts", effectful.bounds_to_range_constraints, "export", "Takes a bound of 0 as no bound."),
    _pair("metadata", structure.activate_before_reshaping, "export", "The moved activation keeps its old shape."),
    _pair(
        "metadata",
        structure.prepack_linear_weights,
        "export",
        "Stores a non-leaf tensor, breaking deepcopy.",
        rounds=True,
    ),
)
