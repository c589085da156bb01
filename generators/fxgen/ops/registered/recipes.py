"""What to try for each argument of a schema. A recipe is a name for a value that follows from the first operand."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from fxgen.program import dtypes as dt
from fxgen.program.expressions import DEVICE, OMIT
from fxgen.program.sizes import Shape

Plan = Mapping[str, str]  # a recipe for each key of `menu`. Stored programs hold these names
LEAD = "lead"  # the key of the first operand's shape in the trial
LEAD_SHAPES = ((4, 4), (2, 4), (2, 4, 4, 4), (2, 3, 4), (4,), (2, 4, 4), (1, 2, 4, 4), (), (1,), (1, 2, 2, 4, 4))
_OUT = 2  # the size that a weight maps to


def _space(s: Sequence[Any]) -> int:
    return max(len(s) - 2, 1)


_SHAPES: dict[str, Callable[[Shape], Shape]] = {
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
}
# An operand's dtype, where "" is the first operand's, and its fill.
_KINDS: dict[str, tuple[str, str | int]] = {dtype: (dtype, "normal") for dtype in dt.ALL} | {
    "same": ("", "normal"),
    "positive": ("float32", "positive"),
    "positive double": ("float64", "positive"),
    "finite": ("float32", "nonzero"),
    "index": ("int64", 2),
    "index32": ("int32", 2),
    "count32": ("int32", "ones"),
}
LEAD_KINDS = ("float32", "int8", "uint8", "int64", "int32", "float64", "float16", "bfloat16", "bool", "int16")

# These take the first operand's sizes as the program spells them, so they do no arithmetic on them.
_INTEGERS: dict[str, Callable[[list[Any]], Any]] = {
    "last dim": lambda s: len(s) - 1,
    "last size": lambda s: s[-1] if s else 1,
    "channels": lambda s: s[1] if len(s) > 1 else 1,
}
_LISTS: dict[str, Callable[[list[Any]], Any]] = {
    "shape": lambda s: s,
    "shape reversed": lambda s: s[::-1],
    "shape merged": lambda s: [*s[:-2], -1],
    "shape flat": lambda s: [*s[:1], -1],
    "shape grown": lambda s: [2, *s],
    "shape with unit": lambda s: [*s[:1], 1, *s[1:]],
    "last size": lambda s: s[-1:],
    "order": lambda s: [*range(len(s))],
    "order reversed": lambda s: [*range(len(s))][::-1],
    "order rotated": lambda s: [*range(1, len(s)), 0],
    "channels last": lambda s: [0, *range(2, len(s)), 1],
    "channels first": lambda s: [0, -1, *range(1, len(s) - 1)],
    "ones": lambda s: [1] * _space(s),
    "zeros": lambda s: [0] * _space(s),
    "twos": lambda s: [2] * _space(s),
    "margins": lambda s: [1, 1] * _space(s),
    "counts": lambda s: [2, *[1] * (len(s) - 1)],
}

_DIMS = ("-1", "0", "1", "last dim", "-2")
_WORDS = ("none", "mean", "sum", "tanh", "floor", "trunc", "constant", "amax", "prod", "relu")
_LITERALS: dict[str, tuple[str, ...]] = {
    "int": ("1", "0", "2", "-1", "3", "8", *_INTEGERS),
    "float": ("0.5", "1.0", "2.0", "0.1", "0.0", "-1.0"),
    "number": ("2", "1", "0.5", "0", "-1", "1.0"),
    "bool": ("False", "True"),
    "str": tuple(map(repr, _WORDS)),
    "ScalarType": ("float32", "int8", "uint8", "int32", "int16", "int64", "float64", "float16"),
    "List[int]": (*_LISTS, "[0]", "[-1]", "[1]", "[1, 1]", "[2, 2]", "[0, 0]", "[1, 3]"),
    "List[float]": ("[2.0]", "[2.0, 2.0]", "[0.5]"),
    "List[bool]": ("[True, True, True]", "[True, True]"),
}
# By an argument's type and name: the likelier recipes, and whether those are the only meaningful ones.
_BY_NAME: list[tuple[str, str, tuple[str, ...], bool]] = [
    ("int", r"dim\d?$|axis", _DIMS, True),
    ("int", r"(quant_|q|activation_)min", ("-128", "-128", "0", "-127"), True),
    ("int", r"(quant_|q|activation_)max", ("127", "127", "255"), True),
    ("int", r"zero_point|zp|offset", ("0", "3"), False),
    ("int", r"groups|step|stride|dilation", ("1", "1", "2", "channels"), True),
    ("float", r"scale", ("0.1", "0.5", "0.02", "1.0"), True),
    ("float", r"eps", ("1e-05", "0.1"), True),
    (
        "List[int]",
        r"dim|axes",
        ("[-1]", "[0]", "[1]", *[name for name in _LISTS if re.match("order|chan", name)]),
        True,
    ),
    ("List[int]", r"stride|dilation", ("ones", "twos", "[1, 1]"), False),
    ("List[int]", r"pad", ("zeros", "ones", "margins", "[0, 0]"), False),
    ("List[int]", r"kernel|output_size", ("twos", "ones"), False),
    ("List[int]", r"size|shape", tuple(name for name in _LISTS if re.match("shape|last", name)), False),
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
_TENSOR_TYPES = {"Tensor": 1, "List[Tensor]": 2, "List[Optional[Tensor]]": 1}  # how many tensors each gets
# These name a file, repeat an operand's sizes or are torch's own. A kernel may take other values, but gets none.
_NO_RECIPE = re.compile(r"file|path|^(N|C|HxW|implicit)$")
# Which of two writes to one place wins is unspecified, so these get a single index.
_OVERWRITES = re.compile(r"scatter$|scatter_$|put|index_copy")


class ArgumentSlot(NamedTuple):
    """A tensor that a call needs."""

    shape: Shape
    dtype: str
    fill: str | int


def _type_of(argument: Any) -> str:
    text = str(argument.real_type).replace("SymInt", "int").replace("SymBool", "bool")
    return text[len("Optional[") : -1] if text.startswith("Optional[") else text


def _ranked(kind: str, name: str, others: Sequence[str]) -> list[str]:
    """The recipes for an argument, each repeated by how likely it is to be right."""
    for wanted, pattern, likely, only in _BY_NAME:
        if wanted == kind and re.search(pattern, name.lower()):
            return [*likely] if only else [*likely * (2 * len(others) // len(likely) + 1), *others]
    return list(others)


def lead_of(schema: Any) -> str | None:
    """The name of the argument that the others follow from. A bias or a condition may come before it."""
    tensors = [each for each in schema.arguments if str(each.real_type) in _TENSOR_TYPES and not each.is_out]
    names = [each.name for each in tensors]
    return next((name for name in ("mat1", "batch1", "mat", "self", "input") if name in names), (*names, None)[0])


def menu(schema: Any) -> dict[str, list[str]] | None:
    """The recipes for each key of a plan, or None if some argument has none."""
    options = {LEAD: list(map(repr, LEAD_SHAPES[:5] * 2 + LEAD_SHAPES[5:]))}
    lead = lead_of(schema)
    if lead:
        options[f"{lead}.kind"] = [*LEAD_KINDS[:1] * 6, *LEAD_KINDS[:2] * 2, *LEAD_KINDS, "positive", "finite", "index"]
    for argument in schema.arguments:
        name, kind = argument.name, _type_of(argument)
        if name == lead:
            continue
        recipes = _ranked(kind, name, _LITERALS.get(kind, ())) if not _NO_RECIPE.search(name) else []
        if kind in _TENSOR_TYPES:
            single = name.startswith("ind") and _OVERWRITES.search(schema.name)
            recipes = ["one", "units"] if single else _ranked("shape", name, list(_SHAPES))
            options[f"{name}.kind"] = _ranked("kind", name, list(_KINDS))
        if kind == "Device":
            recipes = ["DEVICE"] * argument.kwarg_only
        if argument.has_default_value():
            recipes = recipes if kind == "Device" and recipes else ["OMIT"] * (len(recipes) or 1) + recipes
        elif str(argument.real_type).startswith("Optional"):
            recipes += ["None"] * (len(recipes) // 2 or 1)
        if not recipes:
            return None
        options[name] = recipes
    return options


def lead_slot(schema: Any, plan: Plan) -> ArgumentSlot:
    """The first operand as the plan was tried. An operator that takes no tensor still has a shape to go by."""
    return ArgumentSlot(ast.literal_eval(plan[LEAD]), *_KINDS[plan.get(f"{lead_of(schema)}.kind", "float32")])


def _literal(kind: str, recipe: str, sizes: list[Any]) -> Any:
    formulas = {"int": _INTEGERS, "List[int]": _LISTS}.get(kind, {})
    if recipe in formulas:
        return formulas[recipe](sizes)
    if recipe in ("OMIT", "DEVICE"):
        return OMIT if recipe == "OMIT" else DEVICE
    return getattr(torch, recipe) if recipe in dt.ALL else ast.literal_eval(recipe)


def arguments(
    schema: Any, plan: Plan, lead: Any, slot: ArgumentSlot, sizes: list[Any], tensor: Callable[[ArgumentSlot], Any]
) -> tuple[list[Any], dict[str, Any]]:
    """A call's arguments around its `lead` operand, which fits `slot`. `tensor` gives each of the other operands."""
    args, kwargs, lead_name = [], {}, lead_of(schema)
    for argument in schema.arguments:
        name, kind = argument.name, _type_of(argument)
        if name == lead_name:
            value = lead if kind == "Tensor" else [lead, tensor(slot)]
        elif kind in _TENSOR_TYPES and plan[name] in _SHAPES:
            dtype, fill = _KINDS[plan[f"{name}.kind"]]
            wanted = ArgumentSlot(tuple(_SHAPES[plan[name]](slot.shape)), dtype or slot.dtype, fill)
            value = tensor(wanted) if kind == "Tensor" else [tensor(wanted) for _ in range(_TENSOR_TYPES[kind])]
        else:
            value = _literal(kind, plan[name], sizes)
        if not argument.kwarg_only:
            args.append(value)
        elif value is not OMIT:
            kwargs[name] = value
    while args and args[-1] is OMIT:
        args.pop()
    return [each.default_value if value is OMIT else value for each, value in zip(schema.arguments, args)], kwargs
