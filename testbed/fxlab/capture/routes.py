"""The capture routes. Each shows its graph to a `visit` function and makes a callable of what comes back."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import fx
from torch.export import Dim, ExportedProgram
from torch.fx.experimental.proxy_tensor import make_fx

from fxgen import Inputs, Program
from fxgen.program.calls import dynamic_dims
from fxlab.capture._compat import cheaper_decompositions
from fxlab.errors import UsageError

IR = str | Callable[..., Any]
_DATA_DEPENDENT = ("item", "nonzero", "masked_select", "cond", "one_hot")


@dataclass
class Captured:
    net: torch.nn.Module  # the module it came from, with which it may share state
    graph: fx.GraphModule | ExportedProgram
    inputs: Sequence[Any]  # example values of the placeholders
    keywords: bool = False  # keyword inputs must be passed by keyword

    @cached_property
    def gm(self) -> fx.GraphModule:
        return self.graph.module() if isinstance(self.graph, ExportedProgram) else self.graph  # type: ignore[return-value]

    def fake_inputs(self) -> list[Any]:
        """What the capture knew of the inputs; nothing if the graph holds for any size."""
        graph = self.graph.graph
        placeholders = list(graph.find_nodes(op="placeholder"))
        if isinstance(self.graph, ExportedProgram):
            placeholders = [node for node in placeholders if node.name in self.graph.graph_signature.user_inputs]
        return [node.meta.get("val") for node in placeholders]


def flat(inputs: Inputs) -> list[Any]:
    return [*inputs.args, *inputs.kwargs.values()]


def is_symbolic(program: Program) -> bool:
    """Whether `make_fx` must trace it symbolically."""
    return any(dynamic_dims(program)) or any(step.op in _DATA_DEPENDENT for step in program.steps)


def dynamic_shapes(program: Program) -> dict[str, Any] | None:
    dims = dynamic_dims(program)
    return {f"x{index}": dict.fromkeys(some, Dim.AUTO) for index, some in enumerate(dims)} if any(dims) else None


def _fx(program: Program, device: str) -> Captured:
    gm = program.graph(device)
    return Captured(gm, gm, flat(program.example(device)))


def _aten(program: Program, device: str) -> Captured:
    net = program.module(device)
    mode: Any = "symbolic" if is_symbolic(program) else "real"
    initial = [(value, value.detach().clone()) for value in net.buffers()]
    gm = make_fx(net, tracing_mode=mode, _allow_non_fake_inputs=True)(*flat(program.example(device)))
    for value, saved in initial:
        value.data.copy_(saved)
    return Captured(net, gm, flat(program.example(device)))


def _export(program: Program, device: str) -> Captured:
    net, example = program.module(device), program.example(device)
    exported = torch.export.export(net, example.args, example.kwargs, dynamic_shapes=dynamic_shapes(program))
    return Captured(net, exported, flat(program.example(device)), keywords=True)


def _core(program: Program, device: str) -> Captured:
    captured = _export(program, device)
    assert isinstance(captured.graph, ExportedProgram)
    with cheaper_decompositions():
        captured.graph = captured.graph.run_decompositions()
    return captured


def step_arguments(step: Callable[..., Any]) -> tuple[str, ...]:
    """What a user's capture step is given, by the names that they have in a reproducer."""
    parameters = inspect.signature(step).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    if len(required) > 1:
        return ("net", "args", "kwargs")[: len(required)]
    takes_module = required and required[0] in ("m", "mod", "model", "module", "net", "root")
    return ("net",) if takes_module else ("exported",)


def _custom(step: Callable[..., Any], program: Program, device: str) -> Captured:
    names, example = step_arguments(step), program.example(device)
    if names == ("exported",):
        captured = _export(program, device)
        net, result = captured.net, step(captured.graph)
    else:
        net = program.module(device)
        result = step(*(net, tuple(flat(example)), {})[: len(names)])
    result = result.exported_program() if hasattr(result, "exported_program") else result
    if not isinstance(result, fx.GraphModule | ExportedProgram):
        raise UsageError(
            f"the capture step returned {type(result).__name__}; it must return a GraphModule, an ExportedProgram "
            "or an object with exported_program()"
        )
    return Captured(net, result, flat(program.example(device)), keywords=names == ("exported",))


ROUTES = {"fx": _fx, "aten": _aten, "export": _export, "core": _core}


def capture(program: Program, ir: IR, device: str) -> Captured:
    """The program's graph in any IR but `dynamo`, whose graphs exist only inside `compiled`."""
    return ROUTES[ir](program, device) if isinstance(ir, str) else _custom(ir, program, device)


def captures_without_checks(program: Program, ir: IR | None, device: str) -> bool:
    """For a program that fails to capture, whether its `torch._check` steps are why."""
    steps = tuple(step for step in program.steps if step.op != "check")
    if ir is None or ir == "dynamo" or len(steps) == len(program):
        return False
    try:
        capture(replace(program, steps=steps), ir, device)
    except Exception:
        return False
    return True
