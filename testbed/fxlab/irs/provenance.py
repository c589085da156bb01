"""Which call and which module a sketch's node came from, as export notes it. Some passes match by that alone."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class Provenance(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.meta: dict[str, Any] = {}  # for a node that is made now
        self._calls: Counter[str] = Counter()
        self._modules: list[tuple[str, str]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._calls[name := getattr(func, "__name__", "")] += 1
        self.meta = {
            "torch_fn": (f"{name}_{self._calls[name]}", f"{type(func).__name__}.{name}"),
            "nn_module_stack": {f"L__self__{path}": (path, kind) for path, kind in self._modules},
        }
        try:
            return func(*args, **(kwargs or {}))
        finally:
            self.meta = {}

    def _enter_module(self, path: str, module: torch.nn.Module, args: Any) -> None:
        self._modules.append((path, f"{type(module).__module__}.{type(module).__qualname__}"))

    def _leave_module(self, *_: Any) -> None:
        self._modules.pop()

    @contextmanager
    def following(self, net: torch.nn.Module) -> Iterator[None]:
        with ExitStack() as hooks, self:
            for path, module in net.named_modules():
                hooks.enter_context(module.register_forward_pre_hook(partial(self._enter_module, path)))
                hooks.enter_context(module.register_forward_hook(self._leave_module))
            yield
