"""Searching for calls that an operator accepts. A new error message is progress, and may name what to change next."""

import random
import re
import traceback
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import torch

from fxgen.calls.isolation import isolated
from fxgen.calls.values import DTYPES
from fxgen.calls.vetting import Conduct, vet
from fxgen.ops.registered.recipes import LEAD, LEAD_SHAPES, Plan, arguments, lead_of, lead_operand, menu
from fxgen.program.expressions import DEVICE

_MOST_TRIES = 3000
_TRIES_ONCE_FOUND = 200
_TRIES_A_SYMPTOM = 250  # an operator that always fails alike, such as one for another device, is soon given up
_ENOUGH = 24  # plans, before they are spread over ranks and dtypes
_ATTEMPTS = 4  # searches, where each one crashes


class Found(NamedTuple):
    plan: Plan
    conduct: Conduct


def _tried(operator: Any, plan: Plan) -> Found:
    slot = lead_operand(operator, plan)
    operands = [slot] * (lead_of(operator) is not None)
    arguments(operator, plan, None, slot, list(slot.shape), operands.append)

    def call(tensors: list[torch.Tensor]) -> Any:
        rest = iter(tensors)
        args, kwargs = arguments(operator, plan, next(rest, None), slot, list(slot.shape), lambda _: next(rest))
        return operator(*args, **{key: value for key, value in kwargs.items() if value is not DEVICE})

    return Found(plan, vet(call, operands))


def _symptom(error: Exception) -> str:
    """What tells one way to fail from another: where it was raised, and the message without its particulars."""
    lines = [line for _, line in traceback.walk_tb(error.__traceback__)]
    return f"{lines} " + re.sub(r"\[.*?\]|torch\.\w+|-?\d+|Float|Double|Half|Long|Int|Char|Byte", "", str(error))[:160]


class _Search:
    def __init__(self, operator: Any, options: dict[str, list[Any]], seed: int) -> None:
        self.operator, self.options, self.rng = operator, options, random.Random(seed)
        self.seen: set[tuple[Any, ...]] = set()
        self.working: list[Plan] = []
        self.failing: dict[str, list[Plan]] = {}
        self.effort: Counter[str] = Counter()

    def changed(self, plan: Plan, complaint: str = "") -> Plan:
        keys = list(self.options)
        weights = [5 if key.partition(".")[0] in complaint else 1 for key in keys]
        chosen = self.rng.choices(keys, weights, k=self.rng.choice([1, 1, 2, 3]))
        return {**plan, **{key: self.rng.choice(self.options[key]) for key in chosen}}

    def candidate(self) -> Plan:
        if self.working and self.rng.random() < 0.8:
            return self.changed(self.rng.choice(self.working))
        if not self.failing or self.rng.random() < 0.25:
            return {key: self.rng.choice(recipes) for key, recipes in self.options.items()}
        # A symptom that is seldom met lies behind the checks that give the common ones.
        symptom = min(self.failing, key=lambda symptom: self.effort[symptom] + len(self.failing[symptom]))
        self.effort[symptom] += 1
        return self.changed(self.rng.choice(self.failing[symptom]), symptom)

    def attempt(self, plan: Plan) -> Iterator[Found]:
        if (key := tuple(plan.values())) in self.seen:
            return
        self.seen.add(key)
        try:
            found = _tried(self.operator, plan)
        except Exception as error:
            self.failing.setdefault(_symptom(error), []).append(plan)
            return
        self.working.append(plan)
        yield found

    def spread(self) -> Iterator[Found]:
        """Working plans at the ranks and dtypes that have none yet, so that most values can be an operand."""
        kind = f"{lead_of(self.operator)}.kind"
        plans = list({tuple({**plan, LEAD: (), kind: ""}.values()): plan for plan in self.working}.values())
        for shape, dtype in product((LEAD_SHAPES[0], *LEAD_SHAPES[2:5], ()), DTYPES):
            for plan in self.rng.sample(plans, min(len(plans), 10 if dtype == "float32" else 3)):
                if kind in plan and (found := list(self.attempt({**plan, LEAD: shape, kind: dtype}))):
                    yield from found
                    if dtype != "float32":
                        break

    def run(self) -> Iterator[Found]:
        since_found = 0
        for tries in range(_MOST_TRIES):
            yield from self.attempt(self.candidate())
            since_found += bool(self.working)
            stuck = not self.working and tries > _TRIES_A_SYMPTOM * len(self.failing)
            if stuck or len(self.working) >= _ENOUGH or since_found > _TRIES_ONCE_FOUND:
                break
        yield from self.spread()


def discover(operator: Any) -> list[Found]:
    """Calls of an operator's overload that are fit for programs. They are the same in every run."""
    options = None if torch.Tag.inplace_view in operator.tags else menu(operator)
    found: list[Found] = []
    for seed in range(_ATTEMPTS if options else 0):
        more, finished = isolated(_Search(operator, options or {}, seed).run)
        found += more
        if finished:
            break
    # An operator with no fake implementation can still be in a graph that is built without tracing.
    traceable = [each for each in found if each.conduct.traceable]
    return traceable if traceable or torch.Tag.dynamic_output_shape in operator.tags else found
