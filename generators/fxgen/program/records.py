"""A program as frozen data. Its rendered source is the reference for what it does."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from fxgen.program.sizes import Shape, Size

if TYPE_CHECKING:
    import torch

# In a step's code, `$7` stands for value 7 and `$device` for a constructor's device argument.
REFERENCE = re.compile(r"\$(\d+)")
WEIGHT_KINDS = ("parameter", "buffer", "constant")


class Inputs(NamedTuple):
    """The arguments of one call."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Type(NamedTuple):
    """A tensor's shape and dtype; or, with shape None, a Python "int", "float" or "bool" that equals `expr`."""

    shape: Shape | None
    dtype: str
    expr: Size = None


@dataclass(frozen=True)
class Leaf:
    """A value that no step computes: an input, a weight or a layer."""

    id: int
    kind: str  # "input", "layer" or one of WEIGHT_KINDS
    type: Type
    seed: int = 0
    fill: str | int = "normal"  # inputs with this fill take any values; "control" ones set the symbol u<id>
    layout: str = "contiguous"
    name: str = ""  # an attribute's name, where it isn't the default
    keyword: bool = False
    code: str = ""  # a layer's constructor


@dataclass(frozen=True)
class Step:
    """One line of `forward`. `operands` and `choices` are what the operator's rule decided, so it can run again."""

    op: str
    code: str = ""
    results: tuple[tuple[int, Type], ...] = ()
    operands: tuple[int, ...] = ()
    choices: tuple[tuple[str, str], ...] = ()
    scope: str = ""  # path of the submodule that runs it
    writes: int | None = None  # the value whose storage it writes to
    condition: str = ""  # what a torch._check demands, over the program's symbols

    @cached_property
    def reads(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(int(found) for found in REFERENCE.findall(self.code)))

    @property
    def ids(self) -> list[int]:
        return [value for value, _ in self.results]


@dataclass(frozen=True, repr=False)
class Program:
    """A generated `nn.Module` with example inputs. Its fields are private; use the methods."""

    leaves: tuple[Leaf, ...] = ()
    steps: tuple[Step, ...] = ()
    outputs: tuple[int, ...] = ()
    container: str = "tuple"  # "tuple" gives a lone output bare; also "list", "dict", "nested"
    training: bool = False
    bindings: tuple[tuple[str, Any], ...] = ()  # the symbols' values in the example
    minimums: tuple[tuple[str, int], ...] = ()
    imports: tuple[str, ...] = ()
    _compiled: dict[Any, Any] = field(default_factory=dict, init=False, compare=False)

    def source(self, device: str = "cpu") -> str:
        """A torch-only script that defines `Net` and `example()`."""
        from fxgen.program.rendering import render

        return render(self, device)

    def module(self, device: str = "cpu") -> torch.nn.Module:
        """A fresh instance of the source's `Net`."""
        from fxgen.program.running import instantiate

        return instantiate(self, device)

    def graph(self, device: str = "cpu") -> torch.fx.GraphModule:
        """A fresh torch-level FX graph of the program, emitted without tracing."""
        from fxgen.program.running import emit

        return emit(self, device)

    def example(self, device: str = "cpu") -> Inputs:
        """Fresh copies of the example inputs."""
        from fxgen.program.calls import Call

        return Call(self.bindings).inputs(self, device)

    def __len__(self) -> int:
        return len(self.steps)

    def __repr__(self) -> str:
        from fxgen.program.rendering import classes

        return f"Program('''\n{classes(self, 'cpu')}''')"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_compiled": {}}

    def input_leaves(self) -> Iterator[Leaf]:
        """Input leaves in the order of the signature."""
        for keyword in (False, True):
            yield from (leaf for leaf in self.leaves if leaf.kind == "input" and leaf.keyword == keyword)

    def types(self) -> dict[int, Type]:
        return {leaf.id: leaf.type for leaf in self.leaves} | {k: v for step in self.steps for k, v in step.results}
