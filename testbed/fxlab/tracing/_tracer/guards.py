"""The guards that traced graphs call.

On real values a guard raises `GuardError`. Where a value isn't known yet, as under `torch.export`, `torch.compile` or
shape propagation, it becomes one of torch's runtime asserts, which the new graph keeps.
"""

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.fx.node import has_side_effect
from torch.overrides import handle_torch_function, has_torch_function

from fxlab.tracing._tracer import _compat, holders
from fxlab.tracing._tracer.errors import GuardError

Function = TypeVar("Function", bound=Callable[..., Any])

_SYMBOLIC: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
_CONVERTED_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}


def one_node(function: Function) -> Function:
    """Keeps a call whole when its graph is traced again."""

    @functools.wraps(function)
    def overridable(*args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_dynamo_compiling() and has_torch_function(args):
            return handle_torch_function(overridable, args, *args, **kwargs)
        return function(*args, **kwargs)

    return overridable  # type: ignore[return-value]


def is_unknown(value: Any) -> bool:
    """Whether a tensor or number stands for values that will be known only when another graph runs."""
    if isinstance(value, torch.Tensor):
        return torch.compiler.is_compiling() or _compat.has_no_data(value)
    if torch.compiler.is_dynamo_compiling() and isinstance(value, (int, float)):
        from torch.fx.experimental.symbolic_shapes import has_static_value  # it loads sympy

        return not has_static_value(value)  # dynamo gives its symbolic numbers the plain types
    return type(value) in _SYMBOLIC


def _changed(what: str, expected: Any) -> str:
    return f"{what} was {expected} when traced, and has changed"


def _assert_tensor(condition: torch.Tensor, message: str) -> None:
    if not condition.is_meta:
        torch._assert_async(condition.cpu(), message)  # on a GPU, a failure would end the CUDA context


def _assert_number(value: Any, expected: Any, message: str) -> None:
    if isinstance(expected, bool) and isinstance(value, (bool, torch.SymBool)):
        condition = value if expected else torch.sym_not(value)
    else:
        condition = value == expected if expected == expected else value != value
    check(condition, message, GuardError)


def _equal_elements(value: torch.Tensor, expected: Any) -> torch.Tensor:
    return ((value == expected) | ((value != value) & (expected != expected))).all()


def _holds(value: Any, expected: Any, what: str) -> bool:
    """False if `value` is known to differ. What can't be known yet is asserted."""
    if not torch.compiler.is_dynamo_compiling() and value is expected:
        return True
    if isinstance(expected, torch.Tensor):
        if not isinstance(value, torch.Tensor) or value.dtype != expected.dtype:
            return False
        if not _holds(value.shape, tuple(expected.shape), what):
            return False
        if is_unknown(value):
            _assert_tensor(_equal_elements(value, expected), _changed(what, "another tensor"))
            return True
        return bool(_equal_elements(value, expected))
    if isinstance(expected, str) and isinstance(value, str):
        return value == expected
    if isinstance(expected, tuple) and isinstance(value, tuple):
        return len(value) == len(expected) and all(_holds(*pair, what) for pair in zip(value, expected))
    is_float = isinstance(value, (float, torch.SymFloat))
    if isinstance(value, torch.Tensor) or is_float != isinstance(expected, float):
        return False
    if isinstance(expected, (int, float)) and is_unknown(value):
        _assert_number(value, expected, _changed(what, expected))
        return True
    if isinstance(expected, bool) and isinstance(value, bool):
        return expected if value else not expected  # the compiler can't compare a symbolic bool with a plain one
    if is_float and (expected == 0 or math.isnan(expected)):
        return repr(value) == repr(expected)  # NaN is NaN, and 0.0 is not -0.0
    return value is expected or bool(value == expected)


@has_side_effect
@one_node
def guard(value: Any, expected: Any, what: str) -> None:
    """Raises unless `value` is what it was in the example run."""
    if not _holds(value, expected, what):
        raise GuardError(f"{what} was {expected!r} when traced, and is now {value!r}")


@has_side_effect
@one_node
def guard_item(tensor: torch.Tensor, expected: Any, what: str) -> None:
    """Raises unless `bool(tensor)`, `int(tensor)` or the like still gives `expected`, whose type says which."""
    kind = type(expected)
    if not is_unknown(tensor):
        guard(kind(tensor), expected, what)
        return
    converted = tensor.detach().reshape(()).to(_CONVERTED_DTYPES[kind])
    _assert_tensor(converted == expected if expected == expected else converted.isnan(), _changed(what, expected))


@has_side_effect
def guard_raises(what: str, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
    """Raises unless the call fails, as it did in the example run."""
    try:
        function(*args, **kwargs)
    except Exception:
        return
    raise GuardError(f"{what} raised when traced, and now doesn't")


@has_side_effect
@one_node
def guard_distinct(*holders: Any) -> None:
    """A write to one container mustn't reach the program through another."""
    if not torch.compiler.is_dynamo_compiling() and len(set(map(id, holders))) < len(holders):
        raise GuardError("Two containers that were separate when traced are now one object, and the program writes")


@has_side_effect
@one_node
def check(condition: Any, message: str | None, error: Any = "RuntimeError") -> None:
    """`torch._check`, with arguments that can be written in a graph."""
    if torch.compiler.is_dynamo_compiling():
        if is_unknown(condition):
            # Some versions of torch learn a data-dependent size from `_check`, and then leave its assert out.
            torch.ops.aten._assert_scalar.default(condition, message or "a torch._check failed")
        torch._check(condition)  # dynamo takes no other type of error
        return
    error_type = getattr(builtins, error) if isinstance(error, str) else error
    torch._check_with(error_type, condition, None if message is None else lambda: message)  # type: ignore[arg-type]


@one_node
def describe(value: Any) -> Any:
    """What a program can learn about an argument without the tracer noticing."""
    if isinstance(value, torch.Tensor):
        return "a tensor"
    if isinstance(value, dict):
        return f"a dict with keys {list(value)}"
    if isinstance(value, (tuple, list)):
        return f"a sequence of {len(value)}"
    return "left out" if value is ... else f"of type {_SYMBOLIC.get(type(value), value.__class__).__name__}"


@one_node
def form(holder: Any) -> str:
    """`describe`, which for an object also names its fields."""
    if isinstance(holder, (dict, tuple, *holders.SEQUENCES)):
        return form_with(holder, list(holder) if isinstance(holder, dict) else range(len(holder)))
    return form_with(holder, list(holders.fields(holder)))


def form_with(holder: Any, keys: Any) -> str:
    """The `form` that a holder had when it had these keys."""
    if isinstance(holder, dict):
        return f"a dict with keys {keys}"
    if isinstance(holder, (tuple, *holders.SEQUENCES)):
        return f"a sequence of {len(keys)}"
    return f"a {type(holder).__name__} with fields {sorted(keys)}"


@one_node
def describe_unordered(value: Any) -> Any:
    """`describe`, for a dict whose order the program didn't read."""
    return f"a dict with keys {sorted(repr(key) for key in value)}" if isinstance(value, dict) else describe(value)


@one_node
def length(values: Any) -> int:
    return len(values)


@one_node
def truth(value: Any) -> Any:
    return value != 0 if is_unknown(value) else bool(value)


# Each of these gives, as a tensor, what the torch function of that name gives as a bool.


@one_node
def equal(input: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    return (input == other).all() if input.shape == other.shape else torch.tensor(False)


@one_node
def allclose(*args: Any, **kwargs: Any) -> torch.Tensor:
    return torch.isclose(*args, **kwargs).all()


@one_node
def contains(tensor: torch.Tensor, element: Any) -> torch.Tensor:
    return (tensor == element).any()
