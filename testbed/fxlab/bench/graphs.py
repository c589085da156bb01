"""A workload's graph in each IR that a pass can ask for."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram

from fxlab.bench.workloads import Workload, real_make_fx
from fxlab.capture.routes import IR, step_arguments

Graph = fx.GraphModule | ExportedProgram


class _Root(nn.Module):
    """Names the input `x`: copying an exported program breaks if it is called `input`, as `nn.Sequential`'s is."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> Any:
        return self.module(x)


def _dynamo(module: nn.Module, args: tuple[Any, ...]) -> tuple[Graph, Sequence[Any]]:
    seen = []

    def keep(graph_module: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        seen.append((graph_module, inputs))
        return graph_module.forward

    torch._dynamo.reset()
    torch.compile(module, backend=keep, fullgraph=True, dynamic=False)(*args)
    return seen[0]


def _custom(step: Callable[..., Any], module: nn.Module, args: tuple[Any, ...]) -> Graph:
    names = step_arguments(step)
    given: tuple[Any, ...]
    given = (torch.export.export(module, args),) if names == ("exported",) else (module, args, {})[: len(names)]
    result = step(*given)
    result = result.exported_program() if hasattr(result, "exported_program") else result
    if not isinstance(result, Graph):
        raise TypeError(f"the capture step returned {type(result).__name__}, not a GraphModule or an ExportedProgram")
    return result


_ROUTES: dict[str, Callable[[nn.Module, tuple[Any, ...]], Graph]] = {
    "fx": lambda module, args: fx.symbolic_trace(module),
    "aten": real_make_fx,
    "export": torch.export.export,
    "core": lambda module, args: torch.export.export(module, args).run_decompositions(),
}


def capture(workload: Workload, ir: IR) -> tuple[Graph, Sequence[Any]]:
    """The graph, and the values of its inputs."""
    module, args = _Root(workload.module).eval(), workload.args
    if ir == "dynamo":
        return _dynamo(module, args)
    return _ROUTES[ir](module, args) if isinstance(ir, str) else _custom(ir, module, args), args
