"""What a program does, step by step, on its example: the features that a cause needs."""

import re
from functools import cached_property, reduce
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fxgen import Program
from fxgen.toolkit import REFERENCE, Step, attribute_paths, is_static, plain_cond, scopes


class Ran(NamedTuple):
    step: Step
    operands: list[Any]
    results: list[Any]
    constant: bool  # it reads no input's values, directly or not
    random: bool
    writes_inside: bool  # to a tensor of its own, as some composite operators do


def storage(value: Any) -> int | None:
    return value.untyped_storage()._cdata if isinstance(value, torch.Tensor) else None


def _draws_at_other_sizes(step: Step, results: list[Any]) -> bool:
    return step.effects.draws and bool(results) and not results[0].numel()


class _Writes(TorchDispatchMode):
    supports_higher_order_operators, seen = True, False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.seen |= isinstance(func, torch._ops.OpOverload) and func._schema.is_mutable
        return func(*args, **kwargs or {})


class ProgramFacts:
    def __init__(self, program: Program) -> None:
        self.program = program
        net, (args, kwargs) = program.module(), program.example()
        self.weights = {key: reduce(getattr, path.split("."), net) for key, path in attribute_paths(program).items()}
        self.inputs = dict(zip((leaf.id for leaf in program.input_leaves()), tree_leaves((args, kwargs))))
        self.values: dict[int, Any] = self.weights | self.inputs
        self.constants = set(self.weights)
        scope = type(net).forward.__globals__ | {"values": self.values}
        with torch.random.fork_rng([]), torch.no_grad(), plain_cond():
            self.steps = [self._run(step, scope) for step in program.steps]

    def _run(self, step: Step, scope: dict[str, Any]) -> Ran:
        code = REFERENCE.sub(r"values[\1]", step.code).replace("$device", "")
        targets = ", ".join(f"values[{value}]" for value in step.ids)
        before = torch.get_rng_state()
        with torch.autocast("cpu", enabled=scopes.AUTOCAST in step.scope), _Writes() as writes:
            exec(f"{targets} = {code}" if targets else code, scope)
        fixed_size = any(kind.shape is None and is_static(kind.expr) for _, kind in step.results)
        constant = fixed_size or self.constants.issuperset(step.value_reads)
        self.constants.update(step.ids if constant else ())
        operands, results = ([self.values[value] for value in ids] for ids in (step.reads, step.ids))
        random = not torch.equal(before, torch.get_rng_state()) or _draws_at_other_sizes(step, results)
        return Ran(step, operands, results, constant, random, writes.seen and step.writes is None)

    @cached_property
    def computed_constants(self) -> set[int | None]:
        """The storages of what a folder can store."""
        return {storage(value) for ran in self.steps if ran.constant for value in ran.results} - {None}

    @cached_property
    def writes(self) -> list[Ran]:
        return [ran for ran in self.steps if ran.step.writes is not None]

    @property
    def writes_weight(self) -> bool:
        return any(ran.step.writes in self.weights for ran in self.writes)

    @property
    def written_storages(self) -> set[int | None]:
        return {storage(self.values[ran.step.writes]) for ran in self.writes if ran.step.writes is not None}

    @property
    def draws(self) -> list[Ran]:
        return [ran for ran in self.steps if ran.random]

    @property
    def has_unused_draw(self) -> bool:
        """Whether a draw that reaches no output comes before another draw."""
        needed = set(self.program.outputs)
        for step in reversed(self.program.steps):
            needed.update(step.value_reads if needed.intersection([*step.ids, step.writes]) else ())
        return any(not needed.intersection([*ran.step.ids, ran.step.writes]) for ran in self.draws[:-1])

    @property
    def idle_dropouts(self) -> set[int | None]:
        """The storages that a dropout handed back untouched."""
        dropouts = [ran for ran in self.steps if ran.step.op.lower() == "dropout"]
        return {storage(ran.results[0]) for ran in dropouts if ran.results[0] is ran.operands[-1]}

    @property
    def has_odd_layout(self) -> bool:
        return any(isinstance(value, torch.Tensor) and not value.is_contiguous() for value in self.values.values())

    def output_at(self, path: str) -> Any:
        """The output with such a path as `[1]['rest'][0]`."""
        position = int((re.findall(r"\d+", path) or ["0"])[-1]) + ("rest" in path)
        return self.values[self.program.outputs[position]]
