"""The calls that a program is judged on, and their inputs."""

import random
from collections.abc import Callable

import torch

from fxgen import Inputs, Program
from fxgen.program.calls import Call, breaking_calls, draw_call, dynamic_dims
from fxlab.judge.case import Case, Role, Scheduled

_OTHER_SIZES = 3
# Non-finite values come last, since written state keeps them.
_REGIMES = ("ties", "tiny", "large", "nan", "inf")


def other_sizes(program: Program, rng: random.Random, most: int, smallest: int = 2) -> list[Call]:
    """Valid calls whose sizes differ from the example's and from each other."""
    found: dict[tuple[int, ...], Call] = {}
    for call in [Call(program.bindings)] + [draw_call(program, rng, smallest=smallest) for _ in range(max(most, 12))]:
        assert call is not None
        found.setdefault(
            tuple(value for name, value in call.bindings if name[0] == "s"), call._replace(regime="normal")
        )
    return list(found.values())[1:][:most]


def schedule(case: Case, admits: Callable[[Call], bool] = lambda call: True) -> list[Scheduled]:
    """Plain calls come first, so that the one that a finding shows is no stranger than it needs to be."""
    program, oracles, rng = case.program, case.oracles, random.Random(case.seed)

    def values(regime: str) -> Scheduled:
        call = draw_call(program, rng, smallest=None)
        assert call is not None
        return Scheduled(call._replace(regime=regime).within(program), Role.VALUES)

    checked = any(step.condition for step in program.steps)
    calls = [*case.calls, case.example, *(values("normal") for _ in range(8 if checked else 1))]
    if "sizes" in oracles and any(dynamic_dims(program)):
        candidates = other_sizes(program, rng, 8) + other_sizes(program, rng, 2, 0)
        admitted = [call for call in candidates if admits(call)]
        chosen = admitted[: _OTHER_SIZES - 1] + admitted[_OTHER_SIZES - 1 :][-1:]
        if "untraced-sizes" in oracles:
            chosen += other_sizes(program, rng, 12, 0)
        calls += [Scheduled(call, Role.SIZES) for call in chosen]
    calls += map(values, _REGIMES)
    if checked and "checks" in oracles:
        resized = [call for call in breaking_calls(program, rng, smallest=2)[:3] if "sizes" in oracles and admits(call)]
        calls += [Scheduled(call, Role.BREAKING) for call in breaking_calls(program, rng) + resized]
    return calls


def _copy(x: torch.Tensor) -> torch.Tensor:
    """A view stays a view, with its gaps, overlaps and offset."""
    return x.clone() if x._base is None else x._base.clone().as_strided(x.shape, x.stride(), x.storage_offset())


def input_maker(program: Program, device: str) -> Callable[[Call], Inputs]:
    """Gives fresh inputs for a call. Each call's are built once, since a copy costs a fraction of that."""
    built: dict[Call, Inputs] = {}

    def fresh(call: Call) -> Inputs:
        if torch.is_inference_mode_enabled():  # where a view doesn't know its base
            return call.inputs(program, device)
        if call not in built:
            built[call] = call.inputs(program, device)
        args, kwargs = built[call]
        return Inputs(tuple(map(_copy, args)), {name: _copy(x) for name, x in kwargs.items()})

    return fresh
