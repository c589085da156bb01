"""Records a custom `autograd.Function` as one node.

`apply` may be C code, and programs bind it early (`op = MyFunction.apply`), so it can't be replaced. What it can't
avoid is asking the class for `forward`.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from fxlab.tracing._tracer import _compat
from fxlab.tracing._tracer.calls import Callee, Kind, record
from fxlab.tracing._tracer.recorder import Recorder, current
from fxlab.tracing._tracer.stand_ins import leaves, plain, tensors
from fxlab.tracing._tracer.targets import callable_in_graph


def function_attribute(function: type, name: str) -> Any:
    """`__getattribute__` of the Functions' metaclass."""
    method = type.__getattribute__(function, name)
    recorder = current.recorder
    if name not in ("forward", "setup_context") or recorder is None or not recorder.recording:
        return method
    if method is type.__getattribute__(torch.autograd.Function, name):
        return method  # torch tells by identity whether it was overridden

    @functools.wraps(method)
    def intercepted(*args: Any, **kwargs: Any) -> Any:
        if not recorder.recording or not _compat.inside_apply():
            return method(*args, **kwargs)
        with recorder.suspended():
            if name == "setup_context":
                return method(*plain(args), **kwargs)
            return _record_forward(recorder, function, method, args, kwargs)

    return intercepted


@functools.lru_cache(maxsize=256)
def _callee(function: Any) -> Callee:
    name = function.__name__
    return Callee("call_function", callable_in_graph(function.apply, name), name, Kind.OPERATOR)


def _record_forward(recorder: Recorder, function: Any, forward: Callable[..., Any], args: tuple, kwargs: dict) -> Any:
    context = args[:1] if args and isinstance(args[0], torch.autograd.function.FunctionCtx) else ()
    args = args[len(context) :]
    given = {id(value) for value in leaves((args, kwargs))}
    versions = [(tensor, tensor._version) for tensor in tensors(args) if not tensor.is_inference()]
    results = []

    def pin_others(values: list[Any], _: Any) -> None:
        what = f"a value that {function.__name__} reads but doesn't take as an argument"
        recorder.pin([value for value in values if id(value) not in given], what)

    def run(*args: Any, **kwargs: Any) -> Any:
        with recorder.suspended(pin_others):
            results.append(forward(*context, *args, **kwargs))
        return results[0]

    wrapped = record(recorder, run, args, kwargs, _callee(function))
    # Autograd wants an input that was written to back as the very same object, not as the recorder's alias.
    written = {id(tensor) for tensor, version in versions if tensor._version != version}
    written.update(id(tensor) for ctx in context for tensor in ctx.dirty_tensors or ())

    def restore(result: Any, stand_in: Any) -> Any:
        if id(result) not in written:
            return stand_in
        recorder.bind(result, recorder.node_of(stand_in))
        return result

    if type(wrapped) is tuple:
        return tuple(map(restore, results[0], wrapped))
    return restore(results[0], wrapped)
