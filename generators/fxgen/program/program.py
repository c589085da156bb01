"""The public `Program`."""

from dataclasses import dataclass, field
from typing import Any

import torch

from fxgen.program import pasting, running
from fxgen.program.calls import Call
from fxgen.program.records import Inputs, ProgramData
from fxgen.program.rendering import classes, render


@dataclass(frozen=True, repr=False)
class Program(ProgramData):
    """A generated `nn.Module` with example inputs. Its fields are private; use the methods."""

    _namespaces: dict[str, dict[str, Any]] = field(default_factory=dict, init=False, compare=False)

    def source(self, device: str = "cpu") -> str:
        """A torch-only script that defines `Net` and `example()`."""
        return render(self, device)

    def module(self, device: str = "cpu") -> torch.nn.Module:
        """A fresh instance of the source's `Net`."""
        return running.instantiate(self, self._namespace(device))

    def graph(self, device: str = "cpu") -> torch.fx.GraphModule:
        """A fresh torch-level FX graph of the program, emitted without tracing."""
        return running.emit(self, self._namespace(device), device)

    def example(self, device: str = "cpu") -> Inputs:
        """Fresh copies of the example inputs."""
        return Call(self.bindings).inputs(self, device)

    def _namespace(self, device: str) -> dict[str, Any]:
        if device not in self._namespaces:
            self._namespaces[device] = running.execute(self, device)
        return self._namespaces[device]

    def __repr__(self) -> str:
        return f"Program('''\n{classes(self, 'cpu')}''')"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        pasting.show(printer, self, pasting.Recipe())

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_namespaces": {}}
