"""What each bug needs of a program. Its witness is the script of the same name."""

from itertools import combinations, dropwhile

import torch

from benchmarks.real_bugs.bug import RAISES, WRONG, Bug


def cse_merges_int_and_float(calls):
    def retyped(a, b):
        return isinstance(a, int | float) and isinstance(b, int | float) and a == b and repr(a) != repr(b)

    return any(
        first.name == second.name
        and first.args.keys() == second.args.keys()
        and all(first[key] is second[key] for key in first.args if torch.is_tensor(first[key]))
        and any(retyped(first[key], second[key]) for key in first.args)
        for first, second in combinations(calls, 2)
    )


def addmm_to_linear_ignores_beta(calls):
    return any(
        (call["beta"], call["alpha"]) != (1, 1) and call.made_by("mat2", "t", "permute", "transpose")
        for call in calls.named("addmm")
    )


def attention_without_heads(calls):
    return any(
        call["query"].dim() == 3 and call["query"].shape[1] != call["key"].shape[1]
        for call in calls.named("scaled_dot_product_attention")
    )


def cosine_similarity_ignores_dim(calls):
    return any(
        call["dim"] % (call.result.dim() + 1) != 1 or call["eps"] != 1e-8 for call in calls.named("cosine_similarity")
    )


def roll_negative_dim(calls):
    return any(dim < 0 and call["self"].dim() > 1 for call in calls.named("roll") for dim in call["dims"])


def select_last_is_empty(calls):
    return any(call["index"] == -1 for call in calls.named("select"))


def softmax_reshapes_change_broadcast(calls):
    def is_realigned(reshape):
        before, after = (list(dropwhile(lambda size: size == 1, x.shape)) for x in (reshape["self"], reshape.result))
        return before != after

    sums = [add for add, _ in calls.pairs("add", "_softmax", "self")]
    addends = ([add.made_by(side, "view", "reshape") for side in ("self", "other")] for add in sums)
    return any(all(reshapes) and any(map(is_realigned, reshapes)) for reshapes in addends)


def conv_batch_norm_second_user(calls):
    return any(
        len(conv.users) > 1 or id(conv.result) in calls.returned
        for conv, _ in calls.pairs("convolution", "batch_norm", "input")
    )


def inductor_cat_promotes_too_late(calls):
    return calls.has(["tanh|relu"]) and any(len({x.dtype for x in cat["tensors"]}) > 1 for cat in calls.named("cat"))


def dequantize_mul_loses_broadcast(calls):
    return any(
        mul.result.shape != dequantize.result.shape
        for dequantize, mul in calls.pairs("dequantize_per_tensor", "mul", "self", "other")
    )


BUGS = [
    Bug(
        cse_merges_int_and_float,
        "executorch",
        ("add|sub|mul|pow|clamp|full|full_like|scalar_tensor|remainder|fmod",),
        kinds=WRONG + ("error",),
    ),
    Bug(addmm_to_linear_ignores_beta, "executorch", ("addmm", "t|permute|transpose")),
    Bug(attention_without_heads, "executorch", ("scaled_dot_product_attention",), kinds=RAISES, raises="head mismatch"),
    Bug(cosine_similarity_ignores_dim, "arm", ("cosine_similarity",), kinds=WRONG + RAISES),
    Bug(roll_negative_dim, "qualcomm", ("roll",), kinds=WRONG + RAISES),
    Bug(select_last_is_empty, "tico", ("select",), kinds=WRONG + RAISES, raises="invalid for input of size 0"),
    Bug(softmax_reshapes_change_broadcast, "tico", ("view|reshape", "add", "_softmax")),
    Bug(conv_batch_norm_second_user, "torchao", ("convolution", "batch_norm"), ir="export"),
    Bug(inductor_cat_promotes_too_late, "inductor", ("cat", "tanh|relu"), kinds=WRONG + ("error",), ir="dynamo"),
    Bug(
        dequantize_mul_loses_broadcast,
        "cadence",
        ("dequantize_per_tensor", "full|ones|new_full", "mul"),
        kinds=WRONG + RAISES,
    ),
]
