"""A GraphModule that holds only under some conditions, and tests them on each call.

The tests are not in the graph, so that it stays one that compilers take. They are around `forward`, and around a run of
`fx.Interpreter`, which export uses too.
Stored files name `reopen`, `BufferTracer` and `Modes`.
"""

import copy
import functools
import inspect
import itertools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from torch import fx, nn
from torch.fx._lazy_graph_module import _LazyGraphModule

Forward = Callable[..., Any]  # takes the module first
Afterwards = Callable[[Any], Any]  # takes the result, and gives it back or raises

_numbers = itertools.count()


class CallCheck:
    def before(self, module: Any, inputs: Any) -> Afterwards | None:
        """Raises if the graph's result would be wrong. What can only be told later is left to a function."""
        raise NotImplementedError

    def run(self, forward: Forward, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        afterwards = self.before(module, (args, kwargs))
        result = forward(module, *args, **kwargs)
        return afterwards(result) if afterwards else result


class _CheckedGraph(fx.Graph):
    """An interpreter passes `forward` by, and calls these two."""

    _pending: dict[int, list[Afterwards | None]]  # by thread

    def process_inputs(self, *args: Any) -> Any:
        inputs, module = super().process_inputs(*args), self.owning_module
        self._pending[threading.get_ident()] = [
            check.before(module, inputs) for check in getattr(module, "_checks", ())
        ]
        return inputs

    def process_outputs(self, out: Any) -> Any:
        for afterwards in filter(None, self._pending.pop(threading.get_ident(), ())):
            out = afterwards(out)
        return super().process_outputs(out)


class CheckedModule(fx.GraphModule):
    __jit_ignored_attributes__ = ("_checks", "_requested_mode")
    _checks: tuple[CallCheck, ...] = ()
    _requested_mode: bool | None = None  # of the last `train` or `eval`, for the submodules that are no longer here

    def recompile(self) -> Any:
        code = super().recompile()
        self._apply_checks()
        return code

    def _apply_checks(self) -> None:
        if self._checks:
            _LazyGraphModule.force_recompile(self)
            kind: Any = type(self)
            kind.forward = functools.reduce(_checked, self._checks, inspect.unwrap(kind.forward))
            if type(graph := self.graph) is fx.Graph:
                graph.__class__, vars(graph)["_pending"] = _CheckedGraph, {}

    def __prepare_scriptable__(self) -> fx.GraphModule:
        """TorchScript compiles the graph's own code, and would look for its globals in this file."""
        return fx.GraphModule(self, copy.deepcopy(self.graph), type(self).__name__) if self._checks else self

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self._requested_mode = mode
        return self


def _checked(inner: Forward, check: CallCheck) -> Forward:
    def forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return check.run(inner, self, args, kwargs)

    # The compiler counts recompilations, and learns which sizes vary, by a function's code and name.
    forward.__code__ = forward.__code__.replace(co_name=f"forward_{next(_numbers)}")
    return functools.update_wrapper(forward, inner)


class _MadeChecked(CheckedModule):
    """Mixed into a GraphModule of another class, whose copies and pickles would lose the checks."""

    def __deepcopy__(self, memo: dict[int, Any]) -> fx.GraphModule:
        return self._pass_on(super().__deepcopy__(memo), copy.deepcopy(self._checks, memo))

    def __copy__(self) -> fx.GraphModule:
        return self._pass_on(super().__copy__(), self._checks)

    def __reduce__(self) -> tuple[Any, ...]:
        _ = self.code  # FX stores the code that it finds, so that must have been generated
        load, args, *state = super().__reduce__()
        if not self._checks:
            return load, args, *state
        self._apply_checks()
        if load is fx.graph_module.reduce_graph_module:
            args[0]["_tracer_cls"] = BufferTracer
        return reopen, (load, args), *state

    def _pass_on(self, other: fx.GraphModule, checks: tuple[CallCheck, ...]) -> fx.GraphModule:
        vars(other).update(_checks=checks, _requested_mode=self._requested_mode)
        make_checked(other)._apply_checks()
        return other


class BufferTracer(fx.Tracer):
    """FX traces a module's code as it loads it, and would compute new constants, unchecked, from the buffers."""

    proxy_buffer_attributes = True


def reopen(load: Callable[..., fx.GraphModule], args: tuple[Any, ...]) -> fx.GraphModule:
    module = make_checked(load(*args))
    module._apply_checks()
    return module


def make_checked(module: fx.GraphModule) -> CheckedModule:
    """Changes the module in place, through the class that FX makes for each instance."""
    if not isinstance(module, CheckedModule):
        (base,) = type(module).__bases__
        type(module).__bases__ = (_with_checks(base),)
    return module  # type: ignore[return-value]


@functools.cache
def _with_checks(base: type) -> type:
    return type(base.__name__, (_MadeChecked, base), {})


def submodule(root: nn.Module, names: list[str]) -> Any:
    """The module at this path, or None."""
    part: Any = root
    for name in names:
        part = part._modules.get(name)
        if part is None:
            break
    return part


@dataclass(frozen=True)
class Modes(CallCheck):
    """The graph is right only while the submodules at these paths are in these training modes."""

    training: dict[str, bool]
    error: type[Exception]
    message: str  # with {module} and {mode} to fill in

    def before(self, module: Any, inputs: Any) -> None:
        for path, training in self.training.items():
            part = submodule(module, path.split(".")) if path else module
            now = module._requested_mode if part is None else part.training
            if now is not None and now != training:
                raise self.refusal(path)

    def refusal(self, path: str) -> Exception:
        mode = "training" if self.training[path] else "eval"
        return self.error(self.message.format(module=repr(path) if path else "the module", mode=mode))
