"""The table of argument values. A *recipe* is a value, or the name of one that follows from the first operand."""

import re
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch

from fxgen.program import dtypes as dt

_OUT = 2  # the size that a weight maps to


def _space(s: Sequence[Any]) -> int:
    return max(len(s) - 2, 1)


# By type. They take the first operand's sizes as the program spells them, so only shapes do arithmetic on those.
_FORMULAS: dict[str, dict[str, Callable[[Any], Any]]] = {
    "int": {
        "last size": lambda s: s[-1] if s else 1,
        "last dim": lambda s: len(s) - 1,
        "channels": lambda s: s[1] if len(s) > 1 else 1,
    },
    "List[int]": {
        "shape": lambda s: s,
        "shape merged": lambda s: [*s[:-2], -1],
        "shape batched": lambda s: [-1, *s[2:]],
        "shape reversed": lambda s: s[::-1],
        "shape flat": lambda s: [*s[:1], -1],
        "shape grown": lambda s: [2, *s],
        "shape with unit": lambda s: [*s[:1], 1, *s[1:]],
        "last size": lambda s: s[-1:],
        "order reversed": lambda s: [*range(len(s))][::-1],
        "channels last": lambda s: [0, *range(2, len(s)), 1],
        "channels first": lambda s: [0, -1, *range(1, len(s) - 1)],
        "order rotated": lambda s: [*range(1, len(s)), 0],
        "order": lambda s: [*range(len(s))],
        "ones": lambda s: [1] * _space(s),
        "zeros": lambda s: [0] * _space(s),
        "twos": lambda s: [2] * _space(s),
        "margins": lambda s: [1, 1] * _space(s),
        "counts": lambda s: [2, *[1] * (len(s) - 1)],
    },
    "shape": {
        "same": lambda s: s,
        "last": lambda s: s[-1:],
        "one": lambda s: (1,),
        "scalar": lambda s: (),
        "first": lambda s: s[:1],
        "channels": lambda s: s[1:2],
        "out": lambda s: (_OUT,),
        "weight": lambda s: (_OUT, *s[-1:]),
        "factor": lambda s: (*s[-1:], _OUT),
        "square": lambda s: s[-1:] * 2,
        "transposed": lambda s: (*s[:-2], *s[-2:][::-1]),
        "rows": lambda s: s[:-1],
        "column": lambda s: (*s[:-1], 1),
        "matrix": lambda s: s[-2:],
        "table": lambda s: (*s[1:2], *s[-1:]),
        "row": lambda s: (1, *s[1:]),
        "units": lambda s: (1,) * len(s),
        "mapped": lambda s: (*s[:-1], _OUT),
        "doubled": lambda s: (*s[:-1], *(2 * size for size in s[-1:])),
        "kernel": lambda s: (_OUT, *s[1:2], *[2] * _space(s)),
        "kernel last": lambda s: (_OUT, *[2] * _space(s), *s[-1:]),
        "depthwise": lambda s: (*s[1:2], 1, *[2] * _space(s)),
    },
}
# An operand's dtype, where "" is the first operand's, and its fill.
KINDS: dict[str, tuple[str, str | int]] = {dtype: (dtype, "normal") for dtype in dt.ALL} | {
    "same": ("", "normal"),
    "positive": ("float32", "positive"),
    "positive double": ("float64", "positive"),
    "finite": ("float32", "nonzero"),
    "index": ("int64", 2),
    "index32": ("int32", 2),
    "count32": ("int32", "ones"),
}
DTYPES = ("float32", "int8", "uint8", "int64", "int32", "float64", "float16", "bfloat16", "bool", "int16")
_LISTS = tuple(_FORMULAS["List[int]"])
_ORDERS = tuple(name for name in _LISTS if re.match("order|chan", name))
_SIZES = (*_LISTS[:2], (16, 4), (16, 4, 4), *_LISTS[2:8], (16,), (2, 2), (2, 2, 4), (4, 1), (1,))
_MODES = ("constant", "reflect", "replicate", "circular", "nearest", "nearest-exact", "bilinear", "bicubic", "area")

# The types "shape" and "kind" are those of a tensor.
_BY_TYPE: dict[str, tuple[Any, ...]] = {
    "int": (1, 0, -1, 2, *_FORMULAS["int"], 3, 8),
    "float": (0.5, 1.0, 0.0, -1.5, 2.5, 0.1),
    "number": (2, 0.5, 0, -1, 1, 2.5),
    "bool": (False, True),
    "str": ("none", "mean", "sum", "tanh", "floor", "trunc", "constant", "amax", "prod", "relu"),
    "ScalarType": tuple(getattr(torch, name) for name in DTYPES),
    "MemoryFormat": (torch.contiguous_format, torch.channels_last, torch.preserve_format),
    "Layout": (torch.strided,),
    "Device": (torch.device("cpu"),),
    "List[int]": (*_LISTS, (0,), (-1,), (1,), (1, 1), (2, 2), (0, 0), (1, 3)),
    "List[float]": ((2.0,), (2.0, 2.0), (0.5,)),
    "List[bool]": ((True, True, True), (True, True)),
    "shape": tuple(_FORMULAS["shape"]),
    "kind": tuple(KINDS),
}
# By an argument's type and name: the likelier recipes, and whether those are the only meaningful ones.
_BY_NAME: list[tuple[str, str, tuple[Any, ...], bool]] = [
    ("int", r"dim0", (0, -2, 1, -1), True),
    ("int", r"dim\d?$|axis", (-1, 0, 1, "last dim", -2), True),
    ("int", r"(quant_|q|activation_)min", (-128, -128, 0, -127), True),
    ("int", r"(quant_|q|activation_)max", (127, 127, 255), True),
    ("int", r"zero_point|zp|offset", (0, 3), False),
    ("int", r"groups|step|stride|dilation", (1, 1, 2, "channels"), True),
    ("int", r"^start$", (0, 1), False),
    ("int", r"^(end|stop)$", (2, -1, "last size", sys.maxsize), False),
    ("float", r"scale", (0.1, 0.5, 1.0, 0.02, 2.5), True),
    ("float", r"eps", (1e-05, 0.5, 0.1), True),
    ("str", r"rounding_mode", ("floor", "trunc"), True),
    ("str", r"approximate", ("tanh", "none"), True),
    ("str", r"^padding$", ("same", "valid"), True),
    ("str", r"padding_mode", ("reflect", "replicate", "circular", "zeros", "border", "reflection"), True),
    ("str", r"^mode$", _MODES, False),
    ("str", r"^reduce$", ("sum", "prod", "mean", "amax", "amin"), False),
    ("str", r"reduction", ("none", "sum", "mean"), True),
    ("List[int]", r"dims$", (*_ORDERS, (0, 2, 1, 3), (0, 1, 3, 2), (-1,), (0,), (1,)), True),
    ("List[int]", r"dim|axes", ((-1,), (0,), (0, -1), (-1, -2), (1,), (1, 0), *_ORDERS), True),
    ("List[int]", r"stride|dilation", ((1, 1), "ones", "twos"), False),
    ("List[int]", r"pad", ((0, 0), "zeros", "ones", "margins"), False),
    ("List[int]", r"kernel|output_size", ("twos", "ones"), False),
    ("List[int]", r"size|shape", _SIZES, False),
    ("shape", r"weight", ("weight", "last", "kernel", "channels"), False),
    ("shape", r"bias", ("out", "last", "channels"), False),
    ("shape", r"scale|zero_point|zp|multiplier|shift", ("one", "first", "scalar"), False),
    ("shape", r"running|mean|var", ("channels",), False),
    ("shape", r"mat2", ("transposed", "factor"), False),
    ("shape", r"ind(ex|ices)|pos", ("one", "units", "out"), False),
    ("shape", r"", ("same",), False),
    ("kind", r"scale|var|rstd", ("positive", "positive double"), True),
    ("kind", r"zero_point|zp|shift|multiplier", ("index", "index32", "count32"), False),
    ("kind", r"ind(ex|ices)|pos|offsets", ("index", "index32"), True),
    ("kind", r"mask|cond", ("bool",), False),
    ("kind", r"bias", ("same", "int32"), False),
    ("kind", r"", ("same",), False),
]


@cache
def by_name(kind: str, name: str) -> tuple[tuple[Any, ...], bool]:
    return next((row[2:] for row in _BY_NAME if row[0] == kind and re.search(row[1], name.lower())), ((), False))


def recipes_for(kind: str, name: str) -> list[Any]:
    """Those for an argument of this type and name. The likelier ones come first, and are repeated."""
    (likely, only), others = by_name(kind, name), _BY_TYPE.get(kind, ())
    return [*likely] if only else [*likely * (2 * len(others) // (len(likely) or 1) + 1), *others]


def value_of(kind: str, recipe: Any, sizes: Sequence[Any]) -> Any:
    if recipe in _FORMULAS.get(kind, ()):
        recipe = _FORMULAS[kind][recipe](sizes)
    return list(recipe) if kind.startswith("List") and type(recipe) is tuple else recipe
