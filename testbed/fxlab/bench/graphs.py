"""A workload's graph in each IR that a pass can ask for."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, fx, nn

from fxlab.bench.workloads import Workload
from fxlab.irs.ir import IR, Graph
from fxlab.irs.table import as_ir


class _Root(nn.Module):
    """Names the input `x`: copying an exported program breaks if it is called `input`, as `nn.Sequential`'s is."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> Any:
        return self.module(x)


def _hosted(ir: IR, module: nn.Module, args: tuple[Any, ...]) -> tuple[Graph, Sequence[Any]]:
    seen = []

    def keep(graph_module: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        seen.append((graph_module, inputs))
        return graph_module.forward

    ir.route(module, keep, None)(*args)
    return seen[0]


def capture(workload: Workload, given: Any) -> tuple[Graph, Sequence[Any]]:
    """The graph, and the values of its inputs. `given` is an IR's name or a capture step."""
    ir, module, args = as_ir(given), _Root(workload.module).eval(), workload.args
    if ir.hosted:
        return _hosted(ir, module, args)
    graph = ir.route(module, args, {}, None)
    if not isinstance(graph, Graph):
        raise TypeError(f"the capture step returned {type(graph).__name__}, not a GraphModule or an ExportedProgram")
    return graph, args
