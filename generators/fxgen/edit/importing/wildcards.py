"""What a placeholder of which nothing is known could be, going by the arguments that it is used as."""

import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx

from fxgen.edit.importing.arguments import Parameter, parameters_for
from fxgen.edit.importing.outline import Outline
from fxgen.edit.importing.spelling import name_of_target, schema_of
from fxgen.program.records import Type

# With all sizes equal, most operators ask only for the right rank. Variation makes the sizes differ afterwards.
_SHAPES = [(4, 4), (4, 4, 4, 4), (4,), (4, 4, 4), (), (1,), (4, 1), (4, 8), (4, 2), (4, 4, 4, 4, 4)]
TENSORS = (
    *(Type(shape, "float32") for shape in _SHAPES[:4] * 2 + _SHAPES[4:]),
    *(Type(shape, dtype) for dtype in ("int64", "bool") for shape in _SHAPES[:3]),
    *(Type(shape, dtype) for dtype in ("int8", "uint8") for shape in _SHAPES[:1]),
)
_INTEGERS = (1, 0, -1, 2, 4, 3)
_SIZES = (
    [4, 4],
    [-1],
    [4, 4, 4],
    [4, 4, 4, 4],
    [16, 4],
    [4],
    [16],
    [16, 4, 4],
    [2, 2],
    [2, 2, 4],
    [4, 1],
    [1],
    [-1, 4],
)
_DIMS = ([1, 0], [-1], [0], [1], [0, 2, 1], [0, 2, 1, 3], [0, 1, 3, 2], [0, 2, 3, 1], [0, 3, 1, 2], [-1, -2])
_BY_TYPE: dict[str, tuple[Any, ...]] = {
    "int": _INTEGERS,
    "float": (0.5, 1.0, 1e-5),
    "number": (2, 0.5, 1, 0),
    "bool": (False, True),
    "ScalarType": (torch.float32, torch.bfloat16, torch.int8, torch.int64, torch.uint8, torch.float64, torch.bool),
    "List[int]": (*_SIZES, [1, 1], [0, 0]),
    "List[Tensor]": tuple([kind, kind] for kind in TENSORS[:4]),
    "List[Optional[Tensor]]": ([Type((4,), "int64")], [None, Type((4,), "int64")]),
    "Device": (torch.device("cpu"),),
    "Layout": (torch.strided,),
    "MemoryFormat": (torch.contiguous_format, torch.preserve_format),
    "str": ("none", "floor", "sum", "constant"),
}
_BY_NAME: dict[tuple[str, str], tuple[Any, ...]] = {
    ("quant_min", "int"): (-128, 0),
    ("quant_max", "int"): (127, 255),
    ("start", "int"): (0, 1),
    ("end", "int"): (2, 4, 2**63 - 1),
    ("dim0", "int"): (0, -2, 1),
    **dict.fromkeys([("dim", "List[int]"), ("dims", "List[int]")], _DIMS),
    **dict.fromkeys([("stride", "List[int]"), ("dilation", "List[int]")], ([1, 1], [1], [2, 2])),
    **dict.fromkeys([("padding", "List[int]"), ("output_padding", "List[int]")], ([0, 0], [0], [1, 1])),
}
# By a pattern for the operator's name and the parameter's.
_RANKS = {
    r" (bias|running_|scales|zero_points)|norm.* weight": 1,
    r"convolution|conv2d|pool|upsample|attention|batch_norm": 4,
    "bmm": 3,
}
_DTYPES = {r" (index|indices|zero_points)": "int64", r" (mask|condition)": "bool", r"^dequantize\w* input": "int8"}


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


def _uses(node: fx.Node) -> Iterator[tuple[Parameter, bool]]:
    """Each parameter that it is given as, and whether that is certain: a function of torch has many signatures."""
    for user in node.users:
        parameters = parameters_for(user.target) if user.op in ("call_function", "call_method") else []
        named = {parameter.name: parameter for parameter in parameters}
        given = [*zip(parameters, user.args), *((named[key], user.kwargs[key]) for key in user.kwargs if key in named)]
        for parameter, value in given:
            certain = schema_of(user.target) is not None
            if value is node:
                yield parameter, certain
            elif isinstance(value, list | tuple) and any(item is node for item in value):
                yield Parameter("", "int" if "int" in parameter.type else "Tensor"), certain


def _likeliest(tensors: tuple[Type, ...], operator: str, names: list[str]) -> tuple[Type, ...]:
    """The same types, with those first that the operator and the parameters' names suggest."""
    rank = next((rank for words, rank in _RANKS.items() if re.search(words, f"{operator} {' '.join(names)}")), None)
    dtype = next((dtype for words, dtype in _DTYPES.items() if re.search(words, f"{operator} {' '.join(names)}")), None)
    if dtype:
        tensors = (*(kind._replace(dtype=dtype) for kind in tensors[:4]), *tensors)
    return tuple(sorted(tensors, key=lambda kind: rank is not None and len(kind.shape or ()) != rank))


def options_for(node: fx.Node, tensors: tuple[Type, ...]) -> tuple[Any, ...]:
    """The likeliest first. A `Type` stands for a tensor of that type."""
    uses = list(_uses(node))
    operator = name_of_target(next(iter(node.users)).target) if node.users else ""
    literal = next((use for use in uses if use[0].type in _BY_TYPE), None)
    if literal is None or any(parameter.type == "Tensor" for parameter, _ in uses):
        likeliest = _likeliest(tensors, operator, [parameter.name for parameter, _ in uses[:1]])
        return (*likeliest, *[None] * any(parameter.optional for parameter, _ in uses))
    parameter, certain = literal
    if parameter.name == "dtype" and "quantize_" in operator:
        return torch.int8, torch.uint8
    # Capture leaves out an argument that has its default, and then the pattern doesn't match.
    options = _BY_NAME.get((parameter.name, parameter.type), _BY_TYPE[parameter.type])
    options = tuple(sorted(options, key=lambda option: option == parameter.default))
    return (*options, *[None] * parameter.optional, *([] if certain else [*tensors[:4], *_INTEGERS]))
