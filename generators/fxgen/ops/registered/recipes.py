"""A call of an operator from a *plan*, which has a recipe for each argument of its schema."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from fxgen.calls.observing import Operand
from fxgen.calls.schemas import schema_parameters
from fxgen.calls.values import DTYPES, KINDS, recipes_for, value_of
from fxgen.program.expressions import DEVICE, OMIT

Plan = Mapping[str, Any]  # a recipe for each key of `menu`
LEAD = "lead"  # the key of the first operand's shape in the trial
LEAD_SHAPES = ((4, 4), (2, 4), (2, 4, 4, 4), (2, 3, 4), (4,), (2, 4, 4), (1, 2, 4, 4), (), (1,), (1, 2, 2, 4, 4))
TENSOR_TYPES = {"Tensor": 1, "List[Tensor]": 2, "List[Optional[Tensor]]": 1}  # how many tensors each gets
# These name a file, repeat an operand's sizes or are torch's own. A kernel may take other values, but gets none.
_NO_RECIPE = re.compile(r"file|path|^(N|C|HxW|implicit|layout|memory_format)$")
# Which of two writes to one place wins is unspecified, so these get a single index.
_OVERWRITES = re.compile(r"scatter$|scatter_$|put|index_copy")


@cache
def lead_of(operator: Any) -> str | None:
    """The name of the argument that the others follow from. A bias or a condition may come before it."""
    names = [
        x.name for x in schema_parameters(operator) if x.type in TENSOR_TYPES and not (x.optional or x.keyword_only)
    ]
    return next((name for name in ("mat1", "batch1", "mat", "self", "input") if name in names), (*names, None)[0])


def menu(operator: Any) -> dict[str, list[Any]] | None:
    """The recipes for each key of a plan, or None if some argument has none."""
    options: dict[str, list[Any]] = {LEAD: [*LEAD_SHAPES[:5] * 2, *LEAD_SHAPES[5:]]}
    if lead := lead_of(operator):
        options[f"{lead}.kind"] = [*DTYPES[:1] * 6, *DTYPES[:2] * 2, *DTYPES, "positive", "finite", "index"]
    for parameter in (each for each in schema_parameters(operator) if each.name != lead):
        name, kind = parameter.name, parameter.type
        recipes = [] if _NO_RECIPE.search(name) or kind == "Device" else recipes_for(kind, name)
        if kind in TENSOR_TYPES:
            single = name.startswith("ind") and _OVERWRITES.search(operator._schema.name)
            recipes = ["one", "units"] if single else recipes_for("shape", name)
            options[f"{name}.kind"] = recipes_for("kind", name)
        if kind == "Device" and parameter.keyword_only:
            recipes = [DEVICE]
        elif parameter.default is not OMIT:
            recipes = [OMIT] * (len(recipes) or 1) + recipes
        elif parameter.optional:
            recipes += [None] * (len(recipes) // 2 or 1)
        if not recipes:
            return None
        options[name] = recipes
    return options


def lead_operand(operator: Any, plan: Plan) -> Operand:
    """The first operand as the plan was tried. An operator that takes no tensor still has a shape to go by."""
    return Operand(plan[LEAD], *KINDS[plan.get(f"{lead_of(operator)}.kind", "float32")])


def arguments(
    operator: Any, plan: Plan, lead: Any, slot: Operand, sizes: list[Any], tensor: Callable[[Operand], Any]
) -> tuple[list[Any], dict[str, Any]]:
    """A call's arguments around its `lead` operand, which fits `slot`. `tensor` gives each of the other operands."""
    args, kwargs = [], {}
    for parameter in (parameters := schema_parameters(operator)):
        name, kind = parameter.name, parameter.type
        if name == lead_of(operator):
            value = lead if kind == "Tensor" else [lead, tensor(slot)]
        elif kind in TENSOR_TYPES and isinstance(plan[name], str):
            dtype, fill = KINDS[plan[f"{name}.kind"]]
            wanted = Operand(value_of("shape", plan[name], slot.shape), dtype or slot.dtype, fill)
            value = tensor(wanted) if kind == "Tensor" else [tensor(wanted) for _ in range(TENSOR_TYPES[kind])]
        else:
            value = value_of(kind, plan[name], sizes)
        if not parameter.keyword_only:
            args.append(value)
        elif value is not OMIT:
            kwargs[name] = value
    while args and args[-1] is OMIT:
        args.pop()
    return [each.default if value is OMIT else value for each, value in zip(parameters, args)], kwargs
