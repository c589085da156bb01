"""The held-out rows of the catalogue, two a category."""

from functools import partial

from benchmarks.power.held_out import arithmetic, effectful, structure
from benchmarks.power.mutant import pair

_pair = partial(pair, held_out=True)

HELD_OUT = (
    _pair("algebra", arithmetic.merge_clamps, "export", "Intersects two ranges that don't overlap."),
    _pair("algebra", arithmetic.merge_powers, "export", "Checks only that the product is whole.", rounds=True),
    _pair("layout", structure.cancel_split_and_cat, "export", "Doesn't check the order of the pieces."),
    _pair("layout", structure.unit_permutes_to_views, "core", "Lets one wide dim jump over another."),
    _pair("casts", arithmetic.match_comparison_dtypes, "aten", "Casts to the left dtype, not the common one."),
    _pair("casts", arithmetic.drop_rounding_before_cast, "export", "Takes the cast to round down, not toward zero."),
    _pair("reductions", arithmetic.lower_adaptive_pooling, "export", "Takes uneven windows as even.", rounds=True),
    _pair("reductions", arithmetic.mean_before_cat, "core", "Weighs parts of unequal size equally.", rounds=True),
    _pair("fusion", arithmetic.fuse_sibling_linears, "export", "Drops every bias if one is missing.", rounds=True),
    _pair("fusion", arithmetic.fold_add_into_conv_bias, "export", "Knows the channel dim by its size.", rounds=True),
    _pair("aliasing", effectful.drop_self_copies, "export", "Compares two views' dims but not their offsets."),
    _pair("aliasing", effectful.accumulate_in_place, "export", "Overwrites a tensor that the other operand views."),
    _pair("randomness", effectful.decompose_dropout, "export", "Draws a mask at p = 0, where eager draws none."),
    _pair("randomness", effectful.fold_scale_into_draw, "export", "Draws twice for two users.", rounds=True),
    _pair("dynamic_shapes", structure.strided_slices_to_gathers, "export", "Rounds a dynamic length down."),
    _pair("dynamic_shapes", structure.make_broadcasts_explicit, "export", "Takes a size such as 2 * n for n."),
    _pair("asserts", effectful.drop_nonnegative_size_asserts, "export", "Takes every run-time integer for a size."),
    _pair("asserts", effectful.drop_unneeded_widening, "export", "Leaves a check that expects the old dtype."),
    _pair("metadata", structure.store_permuted_weights, "core", "Stores two layers' weights under one name."),
    _pair("metadata", structure.inline_layer_activations, "fx", "Deletes a module that another node still calls."),
)
