"""How a module holds a weight or a layer, and how an input is passed. No trait changes a shape or a dtype."""

import re
from functools import lru_cache

from fxgen.program import dtypes as dt
from fxgen.program.contents import FREE_FILLS
from fxgen.program.records import IN_DICT, IN_LIST, SHIFTED, Leaf

FROZEN = "frozen"
NON_PERSISTENT = "non_persistent"
OTHER_MODE = "other_mode"  # it trains while the rest of the module doesn't, or the reverse
NEEDS_GRADIENT = "needs_gradient"
ALIASED = "aliased"  # inputs of one type that have this trait share their memory

# The line that gives a layer each trait, in the order in which they must run.
LAYER_SETUP = {
    "weight_norm": "nn.utils.parametrizations.weight_norm({})",
    "parametrized": 'nn.utils.parametrize.register_parametrization({}, "weight", Halved())',
    "hook": "{}.register_forward_hook(double_output)",
    "pre_hook": "{}.register_forward_pre_hook(double_inputs)",
    FROZEN: "{}.requires_grad_(False)",
}
# Which layers each trait suits, by their classes' names.
_WEIGHTED = r"Linear|Conv\w+|Embedding"
_ONE_TO_ONE = r"Linear|Conv\w+|\w+Norm(\dd)?|\w*LU6?|Sigmoid|Tanh|Hard\w+|Identity|Dropout\w*|Flatten"
_SUITS = {
    "weight_norm": _WEIGHTED,
    "parametrized": _WEIGHTED,
    "hook": _ONE_TO_ONE,
    "pre_hook": _ONE_TO_ONE,
    FROZEN: rf"{_WEIGHTED}|\w+Norm(\dd)?|RNN|GRU|LSTM|MultiheadAttention",
    OTHER_MODE: r"BatchNorm\dd|\w*Dropout\w*",
}
TRAITS = (*_SUITS, IN_LIST, IN_DICT, NON_PERSISTENT, NEEDS_GRADIENT, ALIASED, SHIFTED)


@lru_cache(maxsize=1024)
def _of_layer(code: str, dtype: str) -> tuple[str, ...]:
    suited = [trait for trait, classes in _SUITS.items() if re.match(rf"(torch\.)?nn\.({classes})\(", code)]
    if dtype in dt.FLOAT8:  # a parametrization computes with the weight as soon as it is registered
        suited = [trait for trait in suited if trait not in ("weight_norm", "parametrized")]
    return (*suited, IN_LIST, IN_DICT)


def fitting(leaf: Leaf) -> tuple[str, ...]:
    """The traits that the leaf may take."""
    if leaf.kind == "layer":
        return _of_layer(leaf.code, leaf.type.dtype)
    if leaf.kind != "input":
        return {"parameter": (FROZEN, IN_LIST, IN_DICT), "buffer": (NON_PERSISTENT,)}.get(leaf.kind, ())
    if leaf.fill not in FREE_FILLS:
        return ()
    if ALIASED in leaf.traits:
        return (ALIASED,)
    return (IN_LIST, IN_DICT, SHIFTED, *[NEEDS_GRADIENT] * (leaf.type.dtype in dt.FLOATS))
