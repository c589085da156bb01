"""A user's own capture step as an IR."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from fxgen import Program
from fxlab._signatures import signature_of
from fxlab.errors import UsageError
from fxlab.irs.export import exported
from fxlab.irs.ir import IR, Captured, Graph
from fxlab.irs.vendored import twin_of
from fxlab.naming import name_of

_MODULE_NAMES = ("m", "mod", "model", "module", "net", "root")


def graph_in(result: Any) -> Any:
    return result.exported_program() if hasattr(result, "exported_program") else result


def step_after_export(step: Any, net: torch.nn.Module, args: Any, kwargs: Any, dims: Any) -> Any:
    return graph_in(step(exported(net, args, kwargs, dims)))


def step_on_module(step: Any, arguments: int, net: torch.nn.Module, args: Any, kwargs: Any, dims: Any) -> Any:
    return graph_in(step(*(net, (*args, *kwargs.values()), {})[:arguments]))


class _Custom(IR):
    def capture(self, program: Program, device: str, lifted: bool = False) -> Captured:
        captured = super().capture(program, device)
        if not isinstance(captured.graph, Graph):
            raise UsageError(
                f"the capture step returned {type(captured.graph).__name__}; it must return a GraphModule, an "
                "ExportedProgram or an object with exported_program()"
            )
        return captured

    def source(self, program: Program, device: str, spell: Callable[[Any], str]) -> list[str]:
        """A reproducer needs no twin of a vendored graph."""
        return IR.source(replace(self, route=self.route.args[0]), program, device, spell)  # type: ignore[attr-defined]


def _with_twin(route: Callable[..., Any], *args: Any) -> Any:
    return twin_of(route(*args))


def custom_ir(step: Callable[..., Any]) -> IR:
    parameters = signature_of(step).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    takes_module = len(required) > 1 or (required and required[0] in _MODULE_NAMES)
    route = partial(step_on_module, step, len(required)) if takes_module else partial(step_after_export, step)
    return _Custom(name_of(step), partial(_with_twin, route), cost=40, exported=True, keywords=not takes_module)
