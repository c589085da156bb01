"""Stand-ins for the numbers and tuples that a program reads from tensors.

Arithmetic on them is recorded. None is an `int` or `float` subclass, because `range`, indexing and `math` read
those without calling a method: here every way to a plain value passes through `frozen`, which adds a guard.
They derive from torch's symbolic types, which torch's argument parser accepts without reading them, and they answer
`isinstance` as the plain value does.
"""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import torch
from torch.utils import _pytree as pytree

from fxlab.tracing._tracer import runtime

SCALARS = (int, float, bool, complex)


class StandInOwner(Protocol):
    """What a stand-in asks of the recorder that made it. Its `source` means something only to that recorder."""

    def derive(self, function: Callable[..., Any], operands: tuple) -> Any: ...
    def freeze_number(self, number: "Number") -> None: ...
    def freeze_truth(self, number: "Number") -> None: ...
    def freeze_length(self, items: "Items") -> None: ...


class Number:
    def __init__(self, recorder: StandInOwner, value: Any, source: Any) -> None:
        self.recorder: StandInOwner | None = recorder
        self.value = value
        self.source = source

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    @property
    def node(self) -> "_SymNode":
        return _SymNode(self)

    def frozen(self) -> Any:
        if self.recorder is not None:
            self.recorder.freeze_number(self)
        return self.value

    def retire(self) -> None:
        """Lets a number that outlives its trace work as the plain value."""
        self.recorder = None
        del self.source
        object.__dict__["__class__"].__set__(self, Number)

    def __bool__(self) -> bool:
        if self.recorder is not None:
            self.recorder.freeze_truth(self)
        return bool(self.value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.value, name):
            raise AttributeError(f"{type(self.value).__name__!r} object has no attribute {name!r}")
        return getattr(self.frozen(), name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        import numpy

        return numpy.array(self.frozen(), dtype=dtype)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other  # type: ignore[operator]

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self.value), (self.frozen(),)

    def __deepcopy__(self, memo: Any = None) -> "Number":
        return self

    __copy__ = __deepcopy__

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return function(*plain(args), **plain(kwargs or {}))


class _Int(Number, torch.SymInt):  # type: ignore[misc]
    # With a torch function, the parser would take the `n` of `torch.zeros(n, 3)` for the whole size.
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]


class _Float(Number, torch.SymFloat):  # type: ignore[misc]
    pass


class _Bool(Number, torch.SymBool):  # type: ignore[misc]
    pass


NUMBER_TYPES: dict[type, type[Number]] = {int: _Int, float: _Float, bool: _Bool, complex: Number}


class _SymNode:
    """What torch asks a symbolic number for when it reads one outside any torch function."""

    shape_env = None

    def __init__(self, number: Number) -> None:
        self.number = number

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("guard_", "constant_", "expect_", "statically_")) or name in (
            "int_",
            "bool_",
            "maybe_as_int",
        ):
            return lambda *_: self.number.frozen()
        if name.startswith("is_"):
            return lambda: name in ("is_constant", f"is_{type(self.number.value).__name__}")
        raise AttributeError(f"torch asked a traced number for {name!r}; pass int(n) or float(n) here instead")


class Items(tuple):
    """A tuple whose length depends on the inputs: a shape, or what `split` returned."""

    recorder: StandInOwner
    value: tuple
    source: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def frozen(self) -> tuple:
        """The elements, which stay dynamic, in a tuple whose length doesn't."""
        self.recorder.freeze_length(self)
        return tuple(tuple.__iter__(self))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.frozen())

    def __getitem__(self, index: Any) -> Any:
        return _derive(operator.getitem, self, index)

    def __repr__(self) -> str:
        return repr(type(self.value)(item.frozen() if type(item) in STAND_INS else item for item in self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self.value), (self.frozen(),)

    def numel(self) -> Any:
        return _derive(math.prod, self)


class Parts(Items):
    """Those that stand for a plain tuple, which pytree looks into; it takes a `torch.Size` for a leaf."""


pytree.register_pytree_node(Parts, lambda parts: (list(parts), None), lambda items, _: tuple(items))

STAND_INS = frozenset({Items, Parts, *NUMBER_TYPES.values()})


def plain(value: Any) -> Any:
    """`value` with each stand-in replaced by what it stands for. Nothing is guarded."""
    kind = type(value)
    if kind in STAND_INS:
        return value.value
    if kind is tuple or kind is list or kind is torch.Size:
        return kind([plain(item) for item in value])
    if kind is dict:
        return {key: plain(item) for key, item in value.items()}
    if kind is slice:
        return slice(plain(value.start), plain(value.stop), plain(value.step))
    if issubclass(kind, tuple) and hasattr(kind, "_make"):
        return kind._make(map(plain, value))
    return value


def from_native(value: Any) -> Any:
    """The stand-in behind a size that has been through C++, which wraps it anew."""
    if type(value) is list:
        return [from_native(item) for item in value]
    return value.node.number if type(value) is torch.SymInt and isinstance(value.node, _SymNode) else value


def leaves(value: Any) -> Iterator[Any]:
    """The tensors and stand-ins in a call's arguments or result."""
    if type(value) in STAND_INS or isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, slice):
        yield from leaves((value.start, value.stop, value.step))
    elif isinstance(value, (tuple, list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)


def tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def _derive(function: Callable[..., Any], *operands: Any) -> Any:
    for operand in operands:
        if type(operand) in STAND_INS and operand.recorder is not None:
            return operand.recorder.derive(function, operands)
    return function(*plain(operands))


def _recorded(function: Callable[..., Any], accepts: tuple[type, ...] = (), *, reflected: bool = False) -> Any:
    def method(self: Any, *others: Any) -> Any:
        if accepts and not isinstance(others[0], accepts):
            if isinstance(others[0], torch.Tensor):
                return NotImplemented  # the tensor's own method records it
            # `[0] * n`, a NumPy scalar, a Fraction: Python gets the plain value
            operands = (others[0], self.frozen()) if reflected else (self.frozen(), others[0])
            return function(*operands)
        return _derive(function, *others, self) if reflected else _derive(function, self, *others)

    return method


def _freezing(function: Callable[..., Any]) -> Any:
    return lambda self, *args: function(self.frozen(), *args)


def _install_methods() -> None:
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
        function = runtime.power if name == "pow" else getattr(operator, f"__{name}__")
        setattr(Number, f"__{name}__", _recorded(function, SCALARS))
        setattr(Number, f"__r{name}__", _recorded(function, SCALARS, reflected=True))
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        setattr(Number, f"__{name}__", _comparing(getattr(operator, name), SCALARS))
        setattr(Items, f"__{name}__", _comparing(getattr(operator, name), (tuple,)))
    for function in (operator.neg, operator.pos, operator.invert, abs, round, math.floor, math.ceil, math.trunc):
        setattr(Number, f"__{function.__name__}__", _recorded(function))
    for function in (int, float, complex, operator.index, hash, str, repr, format):
        setattr(Number, f"__{function.__name__}__", _freezing(function))
    for name in ("as_integer_ratio", "bit_length", "conjugate", "hex", "is_integer"):  # torch's versions need a SymNode
        setattr(Number, name, _freezing(operator.methodcaller(name)))
    for name in ("__len__", "__hash__", "__contains__", "__mul__", "__rmul__", "count", "index"):
        setattr(Items, name, _freezing(getattr(tuple, name)))
    setattr(Items, "__add__", _recorded(operator.add, (tuple,)))  # noqa: B010
    setattr(Items, "__radd__", _recorded(operator.add, (tuple,), reflected=True))  # noqa: B010


def _comparing(function: Callable[..., Any], accepts: tuple[type, ...]) -> Any:
    recorded = _recorded(function, accepts)
    # `n == None` and `n == "auto"` have one answer for every n
    return lambda self, other: NotImplemented if other is None or isinstance(other, str) else recorded(self, other)


_install_methods()
