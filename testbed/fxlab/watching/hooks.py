"""Seeing a function's calls without replacing it.

Only the function's code object is swapped. So it stays the same object in every module, class and list that holds it,
with the same signature, and a test can patch it or compare it as before.
"""

import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

# It is given the function as it was, and the arguments: by position as far as they can be.
Listener = Callable[[FunctionType, tuple[Any, ...], dict[str, Any]], Any]

_NO_PLAIN_CALL = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_PLACEHOLDER = "the listener"


def _forwarding(code: CodeType, forward: Callable[..., Any]) -> CodeType:
    """Code with the parameters, cells and place of `code`, which hands its arguments to `forward`."""
    names, rest, keywords = inspect.getargs(code)
    positional, named = names[: code.co_argcount], names[code.co_argcount :]
    stars = [f"**{keywords}"] * bool(keywords)
    parameters = [*positional, *([f"*{rest}"] if rest else ["*"] * bool(named)), *named, *stars]
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")
    arguments = [*positional, *[f"*{rest}"] * bool(rest), *(f"{name}={name}" for name in named), *stars]
    cells = ", ".join(code.co_freevars)
    source = (
        f"def outer({cells}):\n"
        f"    def inner({', '.join(parameters)}):\n"
        f"        if False: [{cells}]\n"
        f"        __tracebackhide__ = True; __forward__ = {_PLACEHOLDER!r}\n"
        f"        return __forward__({', '.join(arguments)})\n"
        f"    return inner\n"
    )
    exec(source, namespace := dict[str, Any]())
    inner = namespace["outer"](*code.co_freevars).__code__
    return inner.replace(
        co_consts=tuple(forward if item == _PLACEHOLDER else item for item in inner.co_consts),
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_filename=code.co_filename,
        co_firstlineno=code.co_firstlineno,
    )


def can_hook(fn: Any) -> bool:
    return isinstance(fn, FunctionType) and not fn.__code__.co_flags & _NO_PLAIN_CALL


class Hooks:
    def __init__(self) -> None:
        self._codes: dict[FunctionType, tuple[CodeType, CodeType]] = {}  # each function's own, and ours

    def add(self, fn: FunctionType, listener: Listener) -> None:
        """The listener must make the call, and return its result."""
        if fn in self._codes:
            return
        original = FunctionType(fn.__code__, fn.__globals__, fn.__name__, fn.__defaults__, fn.__closure__)
        original.__kwdefaults__ = fn.__kwdefaults__

        def forward(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            return listener(original, args, kwargs)

        self._codes[fn] = fn.__code__, _forwarding(fn.__code__, forward)

    def switch(self, on: bool) -> None:
        for fn, codes in self._codes.items():
            fn.__code__ = codes[on]
