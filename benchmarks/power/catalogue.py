"""Every faulty pass with its twin: six a category, every third one held out."""

from benchmarks.power import (
    algebra,
    aliasing,
    asserts,
    casts,
    dynamic_shapes,
    fusion,
    layout,
    metadata,
    randomness,
    reductions,
)
from benchmarks.power.held_out.catalogue import HELD_OUT
from benchmarks.power.mutant import Mutant, pair

_OPEN = (
    pair("algebra", algebra.fold_negated_operand, "export", "Drops the alpha argument."),
    pair("algebra", algebra.divide_by_reciprocal, "export", "Ignores rounding_mode.", rounds=True),
    pair("algebra", algebra.fold_to_zeros, "export", "Folds floats too, losing NaN and infinity."),
    pair("algebra", algebra.collapse_idempotent_activations, "fx", "Takes leaky_relu to be idempotent."),
    pair("layout", layout.compose_permutes, "core", "Composes the permutations in the wrong order."),
    pair("layout", layout.drop_contiguous, "export", "Drops a copy whose strides a later view needs."),
    pair("layout", layout.flatten_nested_cats, "aten", "Doesn't check that both cats use the same dim."),
    pair("layout", layout.sink_transpose_below_softmax, "export", "Doesn't normalise a negative dim.", rounds=True),
    pair("casts", casts.collapse_cast_chains, "export", "Takes any cast to a type as wide to be lossless."),
    pair("casts", casts.drop_multiply_by_one, "export", "Forgets that x * 1.0 and x / 1 promote integers."),
    pair("casts", casts.drop_promoting_casts, "export", "Forgets that a 0-d tensor doesn't widen the other operand."),
    pair("casts", casts.scalars_to_tensors, "core", "Gives the scalar the operand's dtype, not the result's."),
    pair("reductions", reductions.merge_sums, "export", "Doesn't renumber the second sum's dims.", rounds=True),
    pair("reductions", reductions.mean_to_sum, "core", "Divides by the first reduced size only.", rounds=True),
    pair("reductions", reductions.decompose_softmax, "export", "Takes the maximum over the last dim.", rounds=True),
    pair("reductions", reductions.max_values_to_amax, "export", "Drops keepdim."),
    pair("fusion", fusion.fuse_addmm, "aten", "Fuses a bias that broadcasts the product.", rounds=True),
    pair("fusion", fusion.fold_batch_norm_into_conv, "export", "Leaves the convolution's bias unscaled.", rounds=True),
    pair("fusion", fusion.fuse_silu, "export", "Doesn't check that the gate reads the same tensor.", rounds=True),
    pair("fusion", fusion.fuse_layer_and_relu, "fx", "Fuses a layer whose result has a second user."),
    pair("aliasing", aliasing.drop_clones, "export", "Lets an output alias an input or another output."),
    pair("aliasing", aliasing.eliminate_common_subexpressions, "export", "Reuses a result across a write."),
    pair("aliasing", aliasing.drop_dead_writes, "export", "Takes a write through an unused view to be dead."),
    pair("aliasing", aliasing.fold_weight_expressions, "export", "Folds a buffer that the program writes."),
    pair("randomness", randomness.drop_inactive_dropout, "fx", "Reads the root's training flag, not the call's."),
    pair("randomness", randomness.eliminate_dead_code, "export", "Removes unused draws, shifting later ones."),
    pair("randomness", randomness.fold_constructors, "export", "Freezes random constructors."),
    pair("randomness", randomness.sink_to_first_use, "export", "Reorders random operators."),
    pair("dynamic_shapes", dynamic_shapes.resolve_inferred_sizes, "export", "Writes in the traced size."),
    pair("dynamic_shapes", dynamic_shapes.drop_noop_reshapes, "aten", "Compares sizes with ==, adding a guard."),
    pair("dynamic_shapes", dynamic_shapes.reuse_size_arithmetic, "aten", "Merges sizes equal only in the example."),
    pair("dynamic_shapes", dynamic_shapes.drop_empty_cat_inputs, "export", "Takes a data-dependent size to be 0."),
    pair("asserts", asserts.drop_proven_asserts, "export", "Proves an assert from the range that it set itself."),
    pair("asserts", asserts.deduplicate_asserts, "export", "Takes all checks of one value to be the same check."),
    pair("asserts", asserts.make_bounds_strict, "export", "Moves an upper bound the wrong way."),
    pair("asserts", asserts.prune_unreachable, "export", "Doesn't count a check as a side effect."),
    pair("metadata", metadata.decompose_linear, "export", "The transpose keeps the weight's shape.", rounds=True),
    pair("metadata", metadata.decompose_leaky_relu, "export", "The mask is recorded as a float.", rounds=True),
    pair("metadata", metadata.square_by_multiplying, "export", "`modified` reflects only the last candidate."),
    pair("metadata", metadata.reassociate_additions, "export", "Inserts a node ahead of its operand.", rounds=True),
)

MUTANTS: tuple[Mutant, ...] = tuple(
    mutant for row in zip(_OPEN[::2], _OPEN[1::2], HELD_OUT, strict=True) for mutant in row
)
