"""A node of a graph as an `Operation`, with the imports that it needs."""

import operator
import sys
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload, OpOverloadPacket

from fxgen.grow.builder import Misfit
from fxgen.ops.custom import function_reference, module_reference
from fxgen.ops.registered.origins import _homes
from fxgen.program.expressions import DEVICE, OPERATORS, Lambda, LocalName, Name, Operation, Ref, Spelling

Imports = tuple[str, ...]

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


def overload_of(target: Any) -> Any:
    """The operator of torch behind a dialect's wrapper, such as an edge operator of ExecuTorch."""
    if isinstance(target, OpOverload | OpOverloadPacket):
        return target
    inner = getattr(target, "_op", None) or getattr(target, "_opoverload", None)
    return inner if isinstance(inner, OpOverload | OpOverloadPacket) else target


def schema_of(target: Any) -> Any:
    return overload._schema if isinstance(overload := overload_of(target), OpOverload) else None


def name_of_target(target: Any) -> str:
    name = getattr(overload_of(target), "__name__", str(target)).partition(".")[0]
    return "div" if name == "truediv" else name


def _import_lines(name: str) -> Imports:
    """By its name where that works, since a module that registers operators mustn't run twice."""
    file = getattr(sys.modules[name], "__file__", None) or ""
    if not file or "-packages" in file or file.startswith(sys.base_prefix + "/lib/python"):
        return (f"import {name}",)
    path = Path(file).absolute()
    parts = [*name.split("."), *["__init__"] * (path.stem == "__init__")]
    if list(path.with_suffix("").parts[-len(parts) :]) != parts or not all(map(str.isidentifier, parts)):
        return module_reference(name)[1]
    root = str(path.parents[len(parts) - 1])
    return "import sys", f"sys.path += [{root!r}] * ({root!r} not in sys.path)", f"import {name}"


@cache
def _registering_imports(overload: OpOverload) -> Imports:
    homes = () if overload.namespace in ("aten", "prims") else _homes(overload)
    return tuple(line for home in homes for line in _import_lines(home))


def reference(target: Any) -> tuple[str, Imports]:
    """How a program spells a function or an operator, and the lines that make that work."""
    target = overload_of(target)
    if isinstance(target, OpOverload | OpOverloadPacket):
        overload = target if isinstance(target, OpOverload) else getattr(target, target.overloads()[0])
        return f"torch.ops.{target}", _registering_imports(overload)
    try:
        spelled, imports = function_reference(target, "")
    except TypeError:
        raise Misfit(f"it calls {name_of_target(target)}, which isn't a module-level function") from None
    if imports and (lines := _import_lines(target.__module__))[-1].startswith("import "):
        return f"{target.__module__}.{target.__name__}", lines
    return spelled, imports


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
    schema = schema_of(target)
    required = schema and any(item.name == "device" and not item.has_default_value() for item in schema.arguments)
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
    if isinstance(target, torch._ops.HigherOrderOperator) and name != "cond":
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
    if target is torch.ops.higher_order.cond:
        return Operation(Spelling.FUNCTION, "torch.cond", (*args[:3], tuple(args[3]))), ()
    function, imports = reference(target)
    return Operation(Spelling.FUNCTION, function, args, named), imports
