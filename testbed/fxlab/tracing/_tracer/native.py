"""Records what C++ code does behind Python's back: TorchScript, extensions and legacy constructors."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fxlab.tracing._tracer import _compat
from fxlab.tracing._tracer.calls import record
from fxlab.tracing._tracer.recorder import Recorder
from fxlab.tracing._tracer.stand_ins import from_native, leaves, plain, tensors

# A kernel gets the memory for its result from one of these, and then writes to it through a pointer.
_ALLOCATORS = ("empty", "zeros", "ones", "full", "new_", "clone")


def guard_metadata(recorder: Recorder, values: Any) -> None:
    """Native code reads sizes and dtypes without a trace, and passes on plain numbers."""
    for tensor in tensors(values):
        node = recorder.node_of(tensor)
        if recorder.is_new_guard(node, "size"):
            size = recorder.emit("call_method", "size", (node,))
            recorder.guard(size, tuple(tensor.shape), "the size of a tensor that native code read", warn=True)
            dtype = recorder.call(getattr, node, "dtype")
            recorder.guard(dtype, tensor.dtype, "the dtype of a tensor that native code read", warn=False)


class NativeCalls(TorchDispatchMode):
    """Catches the ATen operators that no torch function led to."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default imports dynamo, which takes a second

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recorder, args, kwargs = self.recorder, tuple(map(from_native, args)), kwargs or {}
        if not recorder.recording:
            return function(*plain(args), **kwargs)
        with recorder.suspended(), _compat.without_function_modes():
            if function is torch.ops.aten.lift_fresh.default:
                recorder.exposed.forget(args[0])
                recorder.bind(args[0], recorder.fresh_constant(args[0]))
                return args[0]
            if function not in (torch.ops.aten.detach.default, torch.ops.aten.alias.default):
                guard_metadata(recorder, (args, kwargs))
            result = record(recorder, function, args, kwargs)
            numbers = [leaf for leaf in leaves(result) if not isinstance(leaf, torch.Tensor)]
            recorder.pin(numbers, "a number that native code read")
            if function.__name__.startswith(_ALLOCATORS) and isinstance(result, torch.Tensor):
                recorder.exposed.watch(result, recorder.locator.line(), is_blank="empty" in function.__name__)
            return plain(result)
