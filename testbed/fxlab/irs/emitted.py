"""`fx`: a torch-level graph. A program's is emitted without tracing, so that nothing in it is frozen."""

from collections.abc import Callable
from typing import Any

import torch

from fxgen import Program
from fxgen.toolkit import Call, graph_source
from fxlab.irs.direct import direct_graph, inputs_of
from fxlab.irs.ir import IR, Captured, flat


def traced(net: torch.nn.Module, args: Any, kwargs: Any, dims: Any) -> torch.fx.GraphModule:
    """For a module that isn't a program."""
    return torch.fx.symbolic_trace(net)


class _Emitted(IR):
    def capture(self, program: Program, device: str, lifted: bool = False) -> Captured:
        gm = program.graph(device)
        return Captured(gm, gm, flat(program.example(device)))

    def capture_directly(self, program: Program, lifted: bool = False) -> Captured:
        gm = direct_graph(program)
        return Captured(gm, gm, inputs_of(program, Call(program.bindings)))

    def source(self, program: Program, device: str, spell: Callable[[Any], str]) -> list[str]:
        return ["", graph_source(program, device), "gm = net = emit(net)"]


FX = _Emitted("fx", traced, cost=1, keywords=False)
