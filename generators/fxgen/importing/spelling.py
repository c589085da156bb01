"""A node of a graph as an `Operation`, with the imports that it needs."""

import operator
from enum import Enum
from typing import Any

import torch
from torch import fx

from fxgen.calls.references import Imports, reference
from fxgen.calls.schemas import name_of_target, schema_parameters
from fxgen.grow.builder import Misfit
from fxgen.program.expressions import DEVICE, OMIT, OPERATORS, Lambda, LocalName, Name, Operation, Ref, Spelling

# Capture adds these by itself.
BOOKKEEPING = frozenset(("_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size"))
_OPERATOR_NAMES = {getattr(operator, name): name for name in OPERATORS}
_IN_PLACE: dict[Any, str] = {
    operator.iadd: "add_",
    operator.isub: "sub_",
    operator.imul: "mul_",
    operator.itruediv: "div_",
}
# Capture writes the first of each pair for the second.
_METHODS = {"sym_size": "size", "sym_numel": "numel", "sym_stride": "stride", "_local_scalar_dense": "item"}
# Memory that nothing has written to would differ between any two runs.
_INITIALISED = {"empty": "zeros", "empty_like": "zeros_like", "new_empty": "new_zeros"}
_LITERALS = (bool, int, float, str, torch.dtype, torch.memory_format, torch.layout, type(None), type(...))


def _plain(value: Any) -> Any:
    """An argument as a step can hold it."""
    if isinstance(value, torch.device):
        return Name("torch.device('cpu')")
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, slice):
        return slice(*_plain((value.start, value.stop, value.step)))
    if type(value) in _LITERALS or isinstance(value, Ref | LocalName | Operation | Lambda):
        return value
    if isinstance(value, Enum) and isinstance(value, int | str):
        return value.value
    raise Misfit(f"an argument is a {type(value).__name__}, which a program can't hold")


def _keywords(target: Any, kwargs: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
    required = any(each.name == "device" and each.default is OMIT for each in schema_parameters(target))
    return tuple(
        (key, DEVICE if key == "device" and value is not None and not required else _plain(value))
        for key, value in kwargs.items()
    )


def _initialised(node: fx.Node, args: Any, named: Any) -> tuple[Operation, Imports]:
    name = _INITIALISED[name_of_target(node.target)]
    named = tuple(pair for pair in named if pair[0] != "memory_format" or name == "zeros_like")
    if name == "new_zeros":
        return Operation(Spelling.METHOD, name, args, named), ()
    return Operation(Spelling.FUNCTION, f"torch.{name}", args, named), ()


def spelled(node: fx.Node, args: Any, kwargs: dict[str, Any]) -> tuple[Operation, Imports]:
    """The call of a function or a method, given its arguments. A layer's is given the layer first."""
    target, name = node.target, name_of_target(node.target)
    if isinstance(target, torch._ops.HigherOrderOperator):
        raise Misfit("this higher-order operator isn't supported")
    args, named = _plain(args), _keywords(target, kwargs)
    if node.op == "call_module":
        return Operation(Spelling.LAYER, "", args, named), ()
    if name in _INITIALISED:
        return _initialised(node, args, named)
    if node.op == "call_method" or name in _METHODS or target in _IN_PLACE:
        return Operation(Spelling.METHOD, _IN_PLACE.get(target) or _METHODS.get(name, name), args, named), ()
    if target is getattr:
        return Operation(Spelling.ATTRIBUTE, args[1], args[:1]), ()
    if target is operator.getitem:
        return Operation(Spelling.SUBSCRIPT, "getitem", args), ()
    if target is operator.setitem:
        place = Operation(Spelling.SUBSCRIPT, "getitem", args[:2])
        return Operation(Spelling.ASSIGNMENT, "setitem", (place, args[2])), ()
    if target in _OPERATOR_NAMES:
        return Operation(Spelling.OPERATOR, _OPERATOR_NAMES[target], args), ()
    if name == "_assert_scalar" or target is torch._check:
        return Operation(Spelling.FUNCTION, "torch._check", args[:1]), ()
    try:
        function, imports = reference(target)
    except TypeError:
        raise Misfit(f"it calls {name}, which isn't a module-level function") from None
    return Operation(Spelling.FUNCTION, function, args, named), imports
