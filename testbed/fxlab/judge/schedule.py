"""The calls that a program is judged on, and their inputs."""

import random
from collections.abc import Callable
from typing import Any

import torch

from fxgen import Inputs, Program
from fxgen.toolkit import Call, breaking_calls, draw_call, edges, other_sizes
from fxlab.irs.direct import copy_of, takes_plain_tensors
from fxlab.judge.case import Case, Role, Scheduled
from fxlab.oracles.observation import OnRanks

Admits = Callable[[Call], bool]
_OTHER_SIZES = 3
# Non-finite values come last, since written state keeps them.
_REGIMES = ("ties", "tiny", "large", "nan", "inf")


def schedule(case: Case, admits: Admits = lambda call: True, must_refuse: Admits | None = None) -> list[Scheduled]:
    """Plain calls come first, so that the one that a finding shows is no stranger than it needs to be.

    `admits` says which other sizes the graph is for. `must_refuse` says at which it must fail a check, if at more.
    """
    program, oracles, rng = case.program, case.oracles, random.Random(case.seed)
    sizes = {binding for binding in program.bindings if binding[0][0] == "s"}

    def values(regime: str) -> Scheduled:
        call = draw_call(program, rng, smallest=None)
        assert call is not None
        return Scheduled(call._replace(regime=regime).within(program), Role.VALUES)

    checked, resize = any(step.condition for step in program.steps), "sizes" in oracles and bool(sizes)
    calls = [*case.calls, case.example, *(values("normal") for _ in range(4 if checked else 1))]
    if resize:
        chosen = other_sizes(program, rng, _OTHER_SIZES - 1, admits=admits)
        # Sizes of 0 and 1, if the graph is for those too.
        chosen += other_sizes(program, rng, 1, 0, admits)
        chosen += other_sizes(program, rng, 12, 0) if "untraced-sizes" in oracles else []
        calls += [Scheduled(call, Role.SIZES) for call in dict.fromkeys(chosen)]
    near = edges(program, rng, resize=resize)
    for call in near.valid:
        if sizes.issubset(call.bindings):
            calls.append(Scheduled(call, Role.VALUES))
        elif admits(call):
            calls.append(Scheduled(call, Role.SIZES))
    calls += map(values, _REGIMES)
    for call in breaking_calls(program, rng, resize=resize, near=near) if "checks" in oracles else ():
        if sizes.issubset(call.bindings) or (must_refuse or admits)(call):
            calls.append(Scheduled(call, Role.BREAKING))
    return calls


def input_maker(program: Program, device: str) -> Callable[[Call], Inputs]:
    """Gives fresh inputs for a call. Each call's are built once, since a copy costs a fraction of that."""
    built: dict[Call, Inputs] = {}
    kind: Any = OnRanks if program.has_collectives else Inputs
    are_plain = takes_plain_tensors(program)

    def fresh(call: Call) -> Inputs:
        if not are_plain or torch.is_inference_mode_enabled():  # where a view doesn't know its base
            return kind(*call.inputs(program, device))
        if call not in built:
            built[call] = call.inputs(program, device)
        args, kwargs = built[call]
        return kind(tuple(map(copy_of, args)), {name: copy_of(x) for name, x in kwargs.items()})

    return fresh
