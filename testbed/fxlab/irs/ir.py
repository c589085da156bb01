"""What an IR is, and what capturing a program in one gives."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.utils._pytree import tree_unflatten

from fxgen import Inputs, Program
from fxgen.toolkit import dynamic_dims, imported_overloads
from fxlab.irs.cache import CaptureCache
from fxlab.irs.whole import PLAIN_CAST, overload_named

Graph = fx.GraphModule | ExportedProgram
# For each input, how its dimensions of symbolic size are declared. None if no size is symbolic or depends on data.
Dims = Sequence[Mapping[int, Any]] | None


def flat(inputs: Inputs) -> list[Any]:
    return [*inputs.args, *inputs.kwargs.values()]


def is_symbolic(program: Program) -> bool:
    return any(dynamic_dims(program)) or any(step.effects.data_dependent for step in program.steps)


def dims_of(program: Program) -> Dims:
    return dynamic_dims(program) if is_symbolic(program) else None


def fake_inputs(graph: torch.fx.GraphModule | torch.export.ExportedProgram) -> list[Any]:
    """What a capture knew of the inputs; nothing if the graph holds for any size."""
    placeholders = list(graph.graph.find_nodes(op="placeholder"))
    if isinstance(graph, torch.export.ExportedProgram):
        placeholders = [node for node in placeholders if node.name in graph.graph_signature.user_inputs]
    return [node.meta.get("val") for node in placeholders]


def unlifted(target: Any) -> Any:
    """A module to call, or to hand to a pass. No pass manager hands over export's `_guards_fn`."""
    return target.module(check_guards=False) if isinstance(target, torch.export.ExportedProgram) else target


def bound(target: Any) -> Any:
    """Runs an ExportedProgram with no module of its own, which costs more than a sketch's whole trial."""
    if not isinstance(target, ExportedProgram):
        return target
    weights, signature = target.state_dict | target.constants, target.graph_signature

    def call(*args: Any, **kwargs: Any) -> Any:
        given, returned = iter((*args, *kwargs.values())), []
        inputs = {
            spec.target or spec.arg.name: weights[spec.target] if spec.target else next(given)
            for spec in signature.input_specs
        }
        for spec, value in zip(signature.output_specs, target.graph_module(*inputs.values()), strict=True):
            returned.append(value) if spec.target is None else inputs[spec.target].copy_(value)
        return tree_unflatten(returned, target.call_spec.out_spec)

    return call


@dataclass
class Captured:
    net: torch.nn.Module  # the module it came from, with which it may share state
    graph: Graph
    inputs: Sequence[Any]  # example values of the placeholders

    @cached_property
    def gm(self) -> fx.GraphModule:
        return unlifted(self.graph)


@dataclass(frozen=True)
class IR:
    """A kind of graph.

    `route(net, args, kwargs, dims)` makes one. Reproducers embed that function, so it may use only torch. A `hosted`
    IR has graphs only while its host compiles: `route(net, backend, dims)` gives the compiled module.
    """

    name: str
    route: Callable[..., Any]
    cost: float  # rough milliseconds a capture
    hosted: bool = False
    torch_level: bool = False  # its graphs call torch's Python functions, and not ATen's operators
    exported: bool = False  # its route may give an ExportedProgram
    keywords: bool = True  # its graphs take keyword inputs by keyword
    keeps: bool = False  # its route takes `kept`, the overloads that it must not decompose
    whole: tuple[str, ...] = ()  # such overloads, as in "linear.default", besides those of an imported program
    symbolic: bool = True  # it can hold sizes that are symbolic or depend on data
    allow: tuple[str, ...] = ()  # the oracles that no pass on it answers to
    also: tuple[str, ...] = ()  # the optional oracles that every pass on it answers to
    gives: str = "gm"  # what its host hands to a pass, if the pass doesn't say: "gm" or "graph"
    sketch: "IR | None" = None  # a cheap likeness, for screening
    sketches_a_capture: int = 0  # in a round, at first. A count, so that a seed gives the same run anywhere
    effort: float = 1  # its share of the programs that a Hypothesis profile asks for
    screens: bool = False  # it is a sketch
    extra: str = ""  # the optional part of fxlab that it needs
    cache: CaptureCache | None = None  # if its captures are kept on disk
    context: Callable[[], AbstractContextManager[Any]] = nullcontext
    symbolic_context: Callable[[], AbstractContextManager[Any]] = nullcontext  # besides, for a symbolic program

    @property
    def is_cheap(self) -> bool:
        """Whether capture costs no more than choosing a program does."""
        return self.cost < 5

    @property
    def is_slow(self) -> bool:
        return self.cost > 100

    @contextmanager
    def capturing(self, has_symbols: bool) -> Iterator[None]:
        with self.context(), self.symbolic_context() if has_symbols else nullcontext():
            yield

    def capture(self, program: Program, device: str, lifted: bool = False) -> Captured:
        """`lifted` says that an ExportedProgram is wanted."""
        net = program.module(device)

        def make() -> Any:
            with self.capturing(is_symbolic(program)):
                return self.route(net, *program.example(device), dims_of(program), **self._kept(program))

        cache = self.cache if device == "cpu" and not is_symbolic(program) else None
        graph = cache.capture(program, net, make, self._kept(program)) if cache else make()
        return Captured(net, graph, flat(program.example(device)))

    def capture_directly(self, program: Program, lifted: bool = False) -> Captured:
        """On the CPU. A cheap IR does it with no module or source of the program."""
        return self.capture(program, "cpu", lifted)

    def source(self, program: Program, device: str, spell: Callable[[Any], str]) -> list[str]:
        """Lines that capture a reproducer's `net` as `gm`."""
        kept = "".join(f", {name}={spell(overloads)}" for name, overloads in self._kept(program).items())
        return [f"gm = {spell(self.route)}(net, *example(), dims={dims_of(program)}{kept})"]

    def _kept(self, program: Program) -> dict[str, list[Any]]:
        if not self.keeps:
            return {}
        imported = [overload for overload in imported_overloads(program) if overload.__name__ != PLAIN_CAST]
        kept = dict.fromkeys([*imported, *map(overload_named, self.whole)])
        return {"kept": list(kept)} if kept else {}


def _module_itself(net: torch.nn.Module, args: Any, kwargs: Any, dims: Dims) -> torch.nn.Module:
    return net


EAGER = IR("eager", _module_itself, cost=20)  # for the subjects that take no graph
