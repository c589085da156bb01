"""What a placeholder of which nothing is known could be, going by the arguments that it is used as."""

import re
from typing import Any

import torch
from torch import fx

from fxgen.calls.schemas import Parameter, name_of_target
from fxgen.calls.values import by_name, recipes_for, value_of
from fxgen.importing.outline import Outline, uses_of
from fxgen.program.records import Type

# With all sizes equal, most operators ask only for the right rank. Variation makes the sizes differ afterwards.
_SHAPES = [(4, 4), (4, 4, 4, 4), (4,), (4, 4, 4), (), (1,), (4, 1), (4, 8), (4, 2), (4, 4, 4, 4, 4)]
TENSORS = (
    *(Type(shape, "float32") for shape in _SHAPES[:4] * 2 + _SHAPES[4:]),
    *(Type(shape, dtype) for dtype in ("int64", "bool") for shape in _SHAPES[:3]),
    *(Type(shape, dtype) for dtype in ("int8", "uint8") for shape in _SHAPES[:1]),
)
_TENSOR_LISTS: dict[str, list[Any]] = {
    "List[Tensor]": [[kind, kind] for kind in TENSORS[:4]],
    "List[Optional[Tensor]]": [[Type((4,), "int64")], [None, Type((4,), "int64")]],
}
# By a pattern for the operator's name and the parameter's.
_RANKS = {
    r"[ _](bias|running_|scales|zero_points|position)|norm.*[ _]weight": 1,
    r"convolution|conv2d|pool|upsample|attention|batch_norm": 4,
    "bmm": 3,
}
_DTYPES = {
    r"[ _](index|indices|zero_points|position)": "int64",
    r" (mask|condition)": "bool",
    r"^dequantize\w* input": "int8",
}


def tensors_for(outline: Outline) -> tuple[Type, ...]:
    """Layers and weights say which sizes their inputs are likely to have."""
    sizes = [int(found[1]) for leaf in outline.leaves if (found := re.search(r"[=(](\d+)", leaf.code))]
    sizes += [size for leaf in outline.leaves for size in (leaf.type.shape or ())[1::-1] if type(size) is int]
    shapes = [
        shape
        for n in list(dict.fromkeys(sizes))[:2]
        for shape in [(2, n), (2, n, 8, 8), (2, n, 8), (2, 3, n), (2, n, 32, 32), (2, n, 28, 28), (2, n, 4, 4, 4)]
    ]
    return (*(Type(shape, "float32") for shape in shapes), *TENSORS)


def _literals(parameter: Parameter) -> list[Any]:
    kind, name = parameter.type, parameter.name
    recipes = dict.fromkeys((kind.startswith("List") and by_name(kind, name)[0]) or recipes_for(kind, name))
    values = (value_of(kind, recipe, [4] * rank) for recipe in recipes for rank in (2, 4, 3))
    return _TENSOR_LISTS.get(kind) or list({repr(value): value for value in values}.values())


def likeliest(tensors: tuple[Type, ...], use: str) -> tuple[Type, ...]:
    """The same types, with those first that an operator's name and a parameter's suggest."""
    rank = next((rank for words, rank in _RANKS.items() if re.search(words, use)), None)
    dtype = next((dtype for words, dtype in _DTYPES.items() if re.search(words, use)), None)
    tensors = (*[Type((1,), "float32")] * bool(re.search(r"[ _]scale\b", use)), *tensors)
    if dtype:
        tensors = (*(kind._replace(dtype=dtype) for kind in tensors[:4]), *tensors)
    return tuple(sorted(tensors, key=lambda kind: rank is not None and len(kind.shape or ()) != rank))


def options_for(node: fx.Node, tensors: tuple[Type, ...]) -> tuple[Any, ...]:
    """The likeliest first. A `Type` stands for a tensor of that type."""
    uses = list(uses_of(node))
    operator = name_of_target(next(iter(node.users)).target) if node.users else ""
    literal = next((use for use in uses if _literals(use[0])), None)
    if literal is None or any(parameter.type == "Tensor" for parameter, _ in uses):
        use = " ".join([operator, *(parameter.name for parameter, _ in uses[:1])])
        return (*likeliest(tensors, use), *[None] * any(parameter.optional for parameter, _ in uses))
    parameter, certain = literal
    if parameter.name == "dtype" and "quantize_" in operator:
        return torch.int8, torch.uint8
    # Capture leaves out an argument that has its default, and then the pattern doesn't match.
    options = sorted(_literals(parameter), key=lambda option: option == parameter.default)
    return (*options, *[None] * parameter.optional, *([] if certain else [*tensors[:4], *recipes_for("int", "")[:4]]))
