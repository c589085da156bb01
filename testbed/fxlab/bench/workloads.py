"""Programs of a chosen size, and their graphs."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from fxlab.bench.cases import Point
from fxlab.bench.errors import Unavailable, WrongResult
from fxlab.irs.aten import ATEN
from fxlab.models import ARCHITECTURES, HUGGING_FACE, MODELS
from fxlab.models._seeding import Builder, Example, seeded

_WIDTH = 32
_LAYERS = {"transformer-encoder": 12, "gpt2": 12, "resnet": 4}


@dataclass(frozen=True)
class Workload:
    module: nn.Module
    args: tuple[Tensor, ...]

    @cached_property
    def expected(self) -> list[Any]:
        return _detached(self.module(*self.args))

    def check(self, output: Any) -> None:
        assert_same(_detached(output), self.expected)


@dataclass(frozen=True)
class GraphWorkload(Workload):
    graph_module: fx.GraphModule

    def fresh(self) -> fx.GraphModule:
        """A copy to be changed. It shares the weights, which none of the built-in contenders writes to."""
        return fx.GraphModule(self.graph_module, copy.deepcopy(self.graph_module.graph))


def _detached(output: Any) -> list[Any]:
    return [leaf.detach() if isinstance(leaf, Tensor) else leaf for leaf in tree_leaves(output)]


def assert_same(actual: Any, expected: Any) -> None:
    try:
        torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)
    except (AssertionError, TypeError, ValueError) as error:
        raise WrongResult(f"the result differs from eager's: {error}") from None


class Block(nn.Module):
    """A residual layer with a part that depends on weights alone, and a repeated subexpression."""

    NODES = 14
    MAKE_FX_NODES = 18  # it splits the linear layer and records what autograd saves

    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(_WIDTH, _WIDTH)
        self.mix = nn.Parameter(torch.randn(_WIDTH, _WIDTH) / _WIDTH)
        self.gain = nn.Parameter(torch.randn(_WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        mix = (self.mix * self.gain.sigmoid()).t()
        hidden = self.linear(x)
        # Halving x makes the stack forget, so that rounding doesn't grow with depth.
        return x * 0.5 + (hidden.relu() + hidden.relu()) @ mix


class WideningLayer(nn.Module):
    """One column wider than the layer before, so that no two layers see the same shapes."""

    NODES = 7

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain, self.shift = nn.Parameter(torch.rand(width + 1)), nn.Parameter(torch.randn(width + 1))

    def forward(self, x: Tensor) -> Tensor:
        return (functional.pad(x, (0, 1)) * self.gain + self.shift).sin().neg()


class WideCat(nn.Module):
    def __init__(self, constants: int) -> None:
        super().__init__()
        self.pieces = nn.ParameterList(torch.randn(4) for _ in range(constants))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, *(piece * 2 for piece in self.pieces)])


def _stack(layers: Sequence[nn.Module], width: int) -> Example:
    return nn.Sequential(*layers), (torch.randn(3, width),)


def sized(describe: Callable[[int], Example]) -> Callable[[Point], Workload]:
    """A workload that is `describe(size)` at a size, and the real model at a name."""

    def build(point: Point) -> Workload:
        if isinstance(size := point.at, int):
            return Workload(*seeded(lambda: describe(size))(device=point.device))
        return model(point)

    return build


def model(point: Point, layers: int | None = None) -> Workload:
    name = str(point.at)
    return _model((MODELS | HUGGING_FACE)[name], point, 1 if point.tiny else layers or _LAYERS[name])


def architecture(point: Point, layers: int) -> Workload:
    return _model(ARCHITECTURES[str(point.at)], point, 1 if point.tiny else layers)


def _model(builder: Builder, point: Point, layers: int) -> Workload:
    try:
        return Workload(*builder(device=point.device, layers=layers))
    except ModuleNotFoundError as error:
        raise Unavailable(str(error)) from error


def _count(nodes: int, each: int) -> range:
    return range(max(1, round(nodes / each)))


blocks = sized(lambda nodes: _stack([Block() for _ in _count(nodes, Block.NODES)], _WIDTH))
make_fx_blocks = sized(lambda nodes: _stack([Block() for _ in _count(nodes, Block.MAKE_FX_NODES)], _WIDTH))
widening = sized(lambda nodes: _stack([WideningLayer(4 + index) for index in _count(nodes, WideningLayer.NODES)], 4))
wide_cat = sized(lambda constants: (WideCat(constants), (torch.randn(4),)))
linear_layers = sized(lambda layers: _stack([nn.Linear(8, 8) for _ in range(layers)], 8))


def aten_graph(workload: Workload) -> GraphWorkload:
    """The `make_fx` graph, in which weights are attributes and a linear layer transposes its weight."""
    return GraphWorkload(workload.module, workload.args, real_make_fx(workload.module, workload.args))


def real_make_fx(module: nn.Module, args: tuple[Tensor, ...]) -> fx.GraphModule:
    return ATEN.route(module, args, {}, None)
