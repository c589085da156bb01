"""What each bug needs of a program. Its witness is the script of the same name."""

from itertools import combinations

import torch

from benchmarks.real_bugs.bug import RAISES, WRONG, Bug


def transposed_conv_batch_norm(calls):
    return any(conv["transposed"] for conv, _ in calls.pairs("convolution", "batch_norm", "input"))


def shared_conv_two_batch_norms(calls):
    pairs = calls.pairs("convolution", "batch_norm", "input") + calls.pairs("linear", "batch_norm", "input")
    return any(
        first["weight"] is second["weight"] and norm["running_var"] is not other["running_var"]
        for (first, norm), (second, other) in combinations(pairs, 2)
    )


def sequential_conv_batch_norm(calls):
    pairs = calls.pairs("convolution", "batch_norm", "input") + calls.pairs("linear", "batch_norm", "input")
    paths = [layer.paths.get(name, "w") for layer, _ in pairs for name in ("weight", "bias")]
    return any(not path.replace(".", "_").isidentifier() for path in paths)


_DRAWS = (
    "rand",
    "randn",
    "randint",
    "randperm",
    "rand_like",
    "randn_like",
    "randint_like",
    "bernoulli",
    "normal",
    "uniform",
)


def constant_prop_freezes_rand(calls):
    return bool(calls.named(*_DRAWS))


def mm_add_ignores_alpha(calls):
    return any(
        add["alpha"] != 1
        and (add.made_by("self", "mm", "matmul", "view") or add.made_by("other", "mm", "matmul", "view"))
        for add in calls.named("add")
    ) and calls.has(["mm"])


def round_ties_away_from_zero(calls):
    return any(call["self"].is_floating_point() for call in calls.named("round"))


def permutes_around_unsqueeze(calls):
    permutes = calls.named("permute", "transpose", "t")
    return len(permutes) > 1 and any(
        call.result.dim() == permute.result.dim() + 1 and _moves(permute, call["dim"] % call.result.dim())
        for permute in permutes
        for call in calls.named("unsqueeze")
        if calls.index(permute) < calls.index(call)
    )


def _moves(permute, position):
    rank = permute.result.dim()
    if position >= rank:
        return False
    if permute.name == "permute":
        return permute["dims"][position] % rank != position
    swapped = {permute.args.get("dim0", 0) % rank, permute.args.get("dim1", 1) % rank}
    return len(swapped) == 2 and position in swapped


def full_like_loses_dtype(calls):
    return any(
        torch.full((), call.args.get("fill_value", 0)).dtype != call.result.dtype
        for call in calls.named("full_like", "zeros_like", "ones_like")
    )


def zero_plus_scaled_operand(calls):
    return any(
        add["alpha"] != 1 and add.made_by("self", "zeros", "full", "new_zeros", "new_full")
        for add in calls.named("add")
    )


def asinh_cancels_below_zero(calls):
    return any(call["self"].is_floating_point() for call in calls.named("asinh"))


def broadcast_reshapes_other_users(calls):
    def is_used_elsewhere(tensor, call):
        return id(tensor) in calls.returned or any(
            other is not call and other.takes(tensor)
            for other in calls
            if other.outermost and other.result is not call.result
        )

    return any(
        torch.is_tensor(operand) and operand.dim() < call.result.dim() and is_used_elsewhere(operand, call)
        for call in calls.named("add", "sub", "mul", "div", "expand")
        for operand in call.args.values()
    )


def cast_chain_skips_truncation(calls):
    return any(
        torch.promote_types(first["self"].dtype, first.result.dtype) != first.result.dtype
        for first, _ in calls.pairs("_to_copy", "_to_copy", "self")
    )


def alpha_scales_both_operands(calls):
    return any(call["alpha"] != 1 and call["self"] is call["other"] for call in calls.named("add", "sub"))


def slice_scatter_negative_bound(calls):
    written = [call for call in calls.named("slice") if any(user.writes for user in call.users)]
    return any(min(call["start"] or 0, call["end"] or 0) < 0 for call in calls.named("slice_scatter") + written)


def copy_loses_conversion(calls):
    return any(torch.is_tensor(call["src"]) and call["src"].dtype != call["self"].dtype for call in calls.named("copy"))


def linear_batch_norm_layer_reused(calls):
    fused = [linear for linear, _ in calls.pairs("linear", "batch_norm", "input")]
    return any(
        other not in fused and other["weight"] is linear["weight"]
        for linear in fused
        for other in calls.named("linear")
    )


def fold_freezes_counter(calls):
    return any(call.writes and "self" in call.paths and call.name not in ("copy", "put", "index_put") for call in calls)


def inductor_addmm_ignores_alpha(calls):
    return any(add["alpha"] != 1 for _, add in calls.pairs("mm", "add", "self", "other"))


def inductor_scaled_max_other_axis(calls):
    return any(
        (not amax["dim"] or not amax["keepdim"]) and amax.made_by("self", "mul", "div")
        for amax, _ in calls.pairs("amax", "sub", "other")
    )


def inductor_scatter_rounds_to_float32(calls):
    return any(
        "value" in call.args and call.result.dtype in (torch.float64, torch.int64, torch.int32)
        for call in calls.named("scatter")
    )


BUGS = [
    Bug(transposed_conv_batch_norm, "executorch", ("convolution", "batch_norm")),
    Bug(shared_conv_two_batch_norms, "xnnpack", ("convolution", "batch_norm")),
    Bug(sequential_conv_batch_norm, "xnnpack", ("convolution", "batch_norm"), kinds=RAISES, raises="is not in list"),
    Bug(constant_prop_freezes_rand, "executorch", ("|".join(_DRAWS),), ir="edge"),
    Bug(mm_add_ignores_alpha, "cadence", ("mm", "add")),
    Bug(round_ties_away_from_zero, "arm", ("round",), kinds=("values", "sizes", "state"), by_values=True),
    Bug(permutes_around_unsqueeze, "executorch", ("permute|transpose|t", "unsqueeze"), kinds=WRONG + RAISES),
    Bug(full_like_loses_dtype, "cadence", ("full_like|zeros_like|ones_like",), kinds=WRONG + RAISES),
    Bug(zero_plus_scaled_operand, "cadence", ("zeros|full|new_zeros|new_full", "add")),
    Bug(asinh_cancels_below_zero, "arm", ("asinh",), kinds=("values", "accuracy", "sizes"), by_values=True),
    Bug(broadcast_reshapes_other_users, "qualcomm", ("add|sub|mul|div|expand",), kinds=WRONG + RAISES),
    Bug(cast_chain_skips_truncation, "qualcomm", ("_to_copy",), kinds=("values", "sizes", "state", "accuracy")),
    Bug(alpha_scales_both_operands, "qualcomm", ("add|sub",)),
    Bug(slice_scatter_negative_bound, "tico", ("slice_scatter|slice",), kinds=WRONG + ("error",)),
    Bug(copy_loses_conversion, "tico", ("copy",), kinds=WRONG + ("error",)),
    Bug(linear_batch_norm_layer_reused, "torchao", ("linear", "batch_norm"), ir="export"),
    Bug(fold_freezes_counter, "torchao", ("add|sub|mul|div|fill|zero|clamp|neg|relu",), ir="export"),
    Bug(inductor_addmm_ignores_alpha, "inductor", ("mm", "add"), family="inductor-post-grad-patterns"),
    Bug(inductor_scaled_max_other_axis, "inductor", ("mul|div", "amax", "sub"), family="inductor-joint-patterns"),
    Bug(
        inductor_scatter_rounds_to_float32,
        "inductor",
        ("full|zeros|ones|full_like|zeros_like|ones_like", "scatter"),
        family="inductor-joint-patterns",
    ),
]
