"""Records the hooks that a module call puts on the backward pass. Stored files name `HookedModule`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx, nn
from torch.utils.hooks import BackwardHook

from fxlab.tracing._tracer import runtime
from fxlab.tracing._tracer.recorder import Recorder
from fxlab.tracing._tracer.stand_ins import Parts


class HookedModule:
    """Holds a module without making it a child of the trace. Its hooks are looked up on each call, as in eager."""

    def __init__(self, module: nn.Module, is_root: bool) -> None:
        self.module = module
        self.is_root = is_root

    def hooks(self) -> list[list[Callable[..., Any]]]:
        """The full hooks, the deprecated ones and the pre-hooks."""
        module = self.module
        if not self.is_root:
            return [*module._get_backward_hooks(), module._get_backward_pre_hooks()]
        # A trace is a module too, so torch runs the global hooks around it in the root's place.
        own, pre_hooks = list(module._backward_hooks.values()), list(module._backward_pre_hooks.values())
        return [own, [], pre_hooks] if module._is_full_backward_hook else [[], own, pre_hooks]


def _hooked(recorder: Recorder, module: nn.Module) -> fx.Node:
    return recorder.constant(HookedModule(module, module is recorder.attributes.root), "hooked")


def hook_inputs(recorder: Recorder, original: Callable[..., Any], hook: BackwardHook, values: tuple) -> tuple:
    with recorder.suspended():
        node = recorder.call(runtime.open_backward_hooks, _hooked(recorder, hook.module))
        recorder.bind(hook, node)
        return _record(recorder, original, hook, values, "setup_input_hook")


def hook_outputs(recorder: Recorder, original: Callable[..., Any], hook: BackwardHook, values: Any) -> Any:
    if type(values) is Parts:
        values = values.frozen()
    with recorder.suspended():
        if not isinstance(values, tuple):
            return _record(recorder, original, hook, (values,), "setup_output_hook")[0]
        hooked = _record(recorder, original, hook, values, "setup_output_hook")
        return getattr(values.__class__, "_make", values.__class__)(hooked)


def _record(recorder: Recorder, original: Callable[..., Any], hook: BackwardHook, values: tuple, method: str) -> tuple:
    given = tuple(value if isinstance(value, torch.Tensor) else None for value in values)
    node = recorder.call(runtime.set_backward_hooks, recorder.argument(hook), method, recorder.argument(given))
    hooked = recorder.wrap(original(hook, given), node)
    return tuple(value if new is None else new for value, new in zip(values, hooked))


def hook_last_operator(recorder: Recorder, module: nn.Module, result: Any) -> None:
    """The deprecated `register_backward_hook` hooks the operator that made the module's first result."""
    while not isinstance(result, torch.Tensor):
        is_dict = isinstance(result, dict)
        result = next(each for each in result.values() if isinstance(each, torch.Tensor)) if is_dict else result[0]
    with recorder.suspended():
        recorder.call(runtime.set_operator_hooks, _hooked(recorder, module), recorder.node_of(result))


def remove_hook(recorder: Recorder, original: Callable[..., Any], handle: Any) -> None:
    """`handle.remove()`, where the graph made the handle with `Tensor.register_hook`."""
    with recorder.suspended():
        if recorder.source_of(handle) is not None:
            recorder.call(runtime.remove_hook, recorder.argument(handle))
        original(handle)
