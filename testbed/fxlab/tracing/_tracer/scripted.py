"""A TorchScript function or method that a graph calls. Stored files name this class and `reopen`."""

import pkgutil
import re
from collections.abc import Iterator
from typing import Any

import torch

from fxlab.tracing._tracer import guards
from fxlab.tracing._tracer.errors import TraceError
from fxlab.tracing._tracer.stand_ins import tensors

# These would touch the memory of a tensor that has none, or leave such a tensor in the module.
_NEEDS_DATA = re.compile(r"aten::(as_)?tensor\(|prim::(tolist|SetAttr|fork)|[\])] = prim::GetAttr")
_NATIVE: Any = torch._C  # its stubs leave out most of TorchScript


class Scripted:
    """Unlike the script itself, it can be pickled, and can run on tensors that have no data."""

    def __init__(self, script: Any, source: Any = None) -> None:
        self.script = script
        self.source = source or _python_of(script)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling() and not any(map(guards.is_unknown, tensors((args, kwargs)))):
            return self.script(*args, **kwargs)
        if self.source is not None:
            return self.source(*args, **kwargs)
        if torch.compiler.is_compiling() or _NEEDS_DATA.search(str(self.script.inlined_graph)):
            raise TraceError("This TorchScript call needs real tensors. Trace the Python that it was compiled from")
        return self.script(*args, **kwargs)

    def state(self) -> dict[tuple[str, ...], torch.Tensor]:
        """The parameters and buffers of a method's module, by path."""
        return dict(_state(self.script.owner, ())) if isinstance(self.script, _NATIVE.ScriptMethod) else {}

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.script, _NATIVE.ScriptMethod):
            return reopen, (self.script.owner.save_to_buffer(), self.script.name, self.state())
        source = self.source and f"{self.source.__module__}:{self.source.__qualname__}"
        return reopen, (self.script.save_to_buffer(), "forward", {}, source)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Scripted":
        if not isinstance(self.script, _NATIVE.ScriptMethod):
            return self
        make, (archive, method, state) = self.__reduce__()
        return make(archive, method, {path: tensor.__deepcopy__(memo) for path, tensor in state.items()})


def _python_of(script: Any) -> Any:
    """The function that a script was compiled from, if it is known."""
    return getattr(script, "_torchdynamo_inline", None)


def _find_source(name: str) -> Any:
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError):  # the trace runs without it
        return None
    return _python_of(found) or found


def _state(module: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], torch.Tensor]]:
    for name, tensor in (*_NATIVE.ParameterDict(module).items(), *_NATIVE.BufferDict(module).items()):
        yield (*path, name), tensor
    for name, child in _NATIVE.ModuleDict(module).items():
        yield from _state(child, (*path, name))


def reopen(
    archive: bytes, method: str, state: dict[tuple[str, ...], torch.Tensor], source: str | None = None
) -> Scripted:
    """The tensors in `state` replace the archive's, so that the script shares them with the rest of the trace."""
    root = _NATIVE.import_ir_module_from_buffer(_NATIVE.CompilationUnit(), archive, None, {}, False)
    for (*path, name), tensor in state.items():
        module = root
        for step in path:
            module = module.getattr(step)
        module.setattr(name, tensor)
    return Scripted(root._get_method(method), source and _find_source(source))
