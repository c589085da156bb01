"""What a node may do besides computing its result. Unknown code may do anything."""

import functools
import operator
from typing import Any

import torch
from torch import fx, nn

_LIBRARY_MODULES = frozenset(
    {"torch", "torch.functional", "torch.nn.functional", "torch._tensor", "_operator", "math", "builtins"}
    | {f"torch._C.{name}" for name in ("_nn", "_linalg", "_fft", "_special")}
)
_AUGMENTED = (
    "iadd",
    "isub",
    "imul",
    "itruediv",
    "ifloordiv",
    "imod",
    "ipow",
    "iand",
    "ior",
    "ixor",
    "ilshift",
    "irshift",
)
_WRITING_NAMES = frozenset(
    name for short in (*_AUGMENTED, "imatmul", "setitem", "setattr") for name in (short, f"__{short}__")
)
# These update running statistics or renormalise a weight, and neither their names nor their schemas say so.
_QUIET_WRITERS = ("batch_norm", "instance_norm", "fake_quant", "rrelu_with_noise")
_MAX_NORM_POSITION = {"embedding": 3, "embedding_bag": 3}
_STATEFUL_MODULES = (nn.modules.batchnorm._NormBase, nn.modules.lazy.LazyModuleMixin)
_OPERATORS = (torch._ops.OpOverload, torch._ops.OpOverloadPacket)


def is_library_call(node: fx.Node) -> bool:
    """Whether the result's metadata follows from the arguments' metadata alone."""
    target = node.target
    return node.op == "call_method" or isinstance(target, _OPERATORS) or _module_of(target) in _LIBRARY_MODULES


def is_torchs_own(target: Any) -> bool:
    """Of a library call: whether no other package defines it, and so could define it anew."""
    if isinstance(target, torch._ops.OpOverload):
        return target.namespace == "aten"
    return not isinstance(target, torch._ops.OpOverloadPacket) or target._qualified_op_name.startswith("aten::")


def name_of(target: Any) -> str:
    """The name of a method, function or operator, without its overload."""
    return target if isinstance(target, str) else getattr(target, "__name__", "").partition(".")[0]


def _module_of(function: Any) -> str | None:
    return getattr(function, "__module__", None)


def is_library_module(module: nn.Module) -> bool:
    """Whether this module, children aside, is one of torch.nn's own, with nothing attached."""
    return (
        type(module).__module__.startswith("torch.nn.modules.")
        and not (module._forward_hooks or module._forward_pre_hooks or "forward" in module.__dict__)
        and not isinstance(module, nn.modules.lazy.LazyModuleMixin)
    )


def module_may_write(module: nn.Module) -> bool:
    if type(module).__name__ == "GuardsFn":  # export's check of the inputs
        return False
    state = module.__dict__
    return (
        not is_library_module(module)
        or bool(state.get("inplace"))
        or state.get("max_norm") is not None
        or (module.training and isinstance(module, _STATEFUL_MODULES))
        or any(module_may_write(child) for child in module._modules.values() if child is not None)
    )


def written_arguments(node: fx.Node) -> Any:
    """The arguments that a function or method call may write to; empty if none."""
    target = node.target
    if isinstance(target, torch._ops.OpOverload):
        return [node.kwargs.get(name, node.args[index : index + 1]) for index, name in _written_parameters(target)]
    name = name_of(target)
    if not is_library_call(node) or not is_torchs_own(target):
        return [node.args, node.kwargs]
    if any(part in name for part in _QUIET_WRITERS):
        statistics = [value for key, value in node.kwargs.items() if key not in ("input", "weight", "bias")]
        return [node.args[1:3] if _module_of(target) == "torch.nn.functional" else node.args[3:], statistics]
    if name in _MAX_NORM_POSITION and _module_of(target) == "torch.nn.functional":
        max_norm = node.kwargs.get("max_norm", (*node.args, None, None, None, None)[_MAX_NORM_POSITION[name]])
        return [] if max_norm is None else [node.args, node.kwargs]
    if (
        name == "backward"
        or _is_in_place_name(name, target)
        or node.kwargs.get("inplace")
        or _has_positional_inplace(node)
    ):
        return [node.args[:1] or node.kwargs]
    return [node.kwargs["out"]] if "out" in node.kwargs else []


def _is_in_place_name(name: str, target: Any) -> bool:
    if name in _WRITING_NAMES:
        return True
    return name.endswith("_") and not name.endswith("__") and target not in (operator.and_, operator.or_, operator.not_)


def _has_positional_inplace(node: fx.Node) -> bool:
    return _module_of(node.target) == "torch.nn.functional" and bool(node.args) and node.args[-1] is True


@functools.cache
def _written_parameters(overload: torch._ops.OpOverload) -> tuple[tuple[int, str], ...]:
    return tuple(
        (index, argument.name)
        for index, argument in enumerate(overload._schema.arguments)
        if (argument.alias_info is not None and argument.alias_info.is_write) or argument.name.startswith("running_")
    )
