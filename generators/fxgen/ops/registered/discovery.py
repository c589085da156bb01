"""Searching for calls that an operator accepts. A new error message is progress, and may name what to change next."""

import random
import re
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes

from fxgen.ops.isolation import isolated
from fxgen.ops.registered.recipes import (
    LEAD,
    LEAD_KINDS,
    LEAD_SHAPES,
    ArgumentSlot,
    Plan,
    arguments,
    lead_of,
    lead_slot,
    menu,
)
from fxgen.ops.vetting import Conduct, Operand, vet
from fxgen.program.expressions import DEVICE

_MOST_TRIES = 3000
_TRIES_ONCE_FOUND = 200
_TRIES_A_SYMPTOM = 250  # an operator that always fails alike, such as one for another device, is soon given up
_ENOUGH = 24  # plans, before they are spread over ranks and dtypes
_ATTEMPTS = 4  # searches, where each one crashes


class Found(NamedTuple):
    plan: Plan
    conduct: Conduct


class Discovery(NamedTuple):
    found: tuple[Found, ...]
    fragile: bool  # some call crashed, so only the very calls that were tried are safe


def _prepared(operator: Any, plan: Plan, slot: ArgumentSlot) -> tuple[Any, list[Operand]]:
    """The plan as a function of its tensors, and what those are."""
    schema, slots = operator._schema, [slot] * (lead_of(operator._schema) is not None)
    arguments(schema, plan, None, slot, list(slot.shape), slots.append)

    def call(tensors: list[torch.Tensor]) -> Any:
        remaining = iter(tensors)
        args, kwargs = arguments(schema, plan, next(remaining, None), slot, list(slot.shape), lambda _: next(remaining))
        return operator(*args, **{key: value for key, value in kwargs.items() if value is not DEVICE})

    return call, [Operand(*each) for each in slots]


def _tried(operator: Any, plan: Plan) -> Found:
    slot = lead_slot(operator._schema, plan)
    found = Found(plan, vet(*_prepared(operator, plan, slot)))
    # Programs give it other sizes. An error there is harmless, but a crash must happen here.
    for shape in ((1,) * len(slot.shape), (5, 1, 3, 2, 3)[: len(slot.shape)]):
        call, operands = _prepared(operator, plan, slot._replace(shape=shape))
        with suppress(Exception):
            call([torch.ones(each.shape, dtype=getattr(torch, each.dtype)) for each in operands])
    return found


def _symptom(error: Exception) -> str:
    """What tells one way to fail from another: where it was raised, and the message without its particulars."""
    lines = [line for _, line in traceback.walk_tb(error.__traceback__)]
    return f"{lines} " + re.sub(r"\[.*?\]|torch\.\w+|-?\d+|Float|Double|Half|Long|Int|Char|Byte", "", str(error))[:160]


class _Search:
    def __init__(self, operator: Any, options: dict[str, list[str]], seed: int) -> None:
        self.operator, self.options, self.rng = operator, options, random.Random(seed)
        self.seen: set[tuple[str, ...]] = set()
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
        kind = f"{lead_of(self.operator._schema)}.kind"
        for shape, dtype in product((LEAD_SHAPES[0], *LEAD_SHAPES[2:5], ()), LEAD_KINDS):
            for plan in self.rng.sample(self.working, min(len(self.working), 10 if dtype == "float32" else 2)):
                if kind in plan and (found := list(self.attempt({**plan, LEAD: repr(shape), kind: dtype}))):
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


def _search(operator: Any, options: dict[str, list[str]], seed: int) -> Iterator[Found]:
    # The caller may be in the middle of a capture.
    with _disable_current_modes(), torch.inference_mode(False), torch.enable_grad():
        yield from _Search(operator, options, seed).run()


def discover(operator: Any) -> Discovery:
    """Calls of an operator's overload that are fit for programs. They are the same in every run."""
    options = None if torch.Tag.inplace_view in operator.tags else menu(operator._schema)
    found: list[Found] = []
    crashed = False
    for seed in range(_ATTEMPTS if options else 0):
        more, finished = isolated(partial(_search, operator, options or {}, seed))
        found += more
        if finished:
            break
        crashed = True
    # An operator with no fake implementation can still be in a graph that is built without tracing.
    traceable = [each for each in found if each.conduct.traceable]
    return Discovery(
        tuple(traceable if traceable or torch.Tag.dynamic_output_shape in operator.tags else found), crashed
    )
