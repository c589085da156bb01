"""Steps that are written out, with arguments that their operator's rule would never choose.

Such a step keeps its rule's name, and holds its source among its choices. Its types are found by running it. Where it
no longer runs, or an edit takes that choice away, the rule takes over again.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar

from fxgen.edit.importing.validity import is_invalid
from fxgen.grow.builder import SIMPLEST, Builder, Misfit, Value
from fxgen.ops.probing import emit_probed
from fxgen.program import dtypes as dt
from fxgen.program.expressions import Lambda, Operation, Ref, Spelling, is_non_finite, mapped, walk
from fxgen.program.parsing import parse
from fxgen.program.records import ProgramData, Step

T = TypeVar("T")
P = TypeVar("P", bound=ProgramData)

# The names of the two choices: the call, in which `$0` is the first operand, and its layer's constructor.
CALL, LAYER = "written call", "written layer"

REGISTERED = re.compile(
    r"(?P<name>\w+)#(?P<namespace>\w+)\.(?P<overload>\w+)"
)  # the name of a registered operator's rule

_parsed = lru_cache(maxsize=1024)(parse)


def _renumbered(operation: Operation, ids: Any) -> Operation:
    return mapped(operation, lambda node: Ref(ids[node.id]) if type(node) is Ref else node)


def can_be_written(step: Step) -> bool:
    """Whether running it once tells all that there is to know about it."""
    gives_tensors = bool(step.results) and all(kind.shape is not None for _, kind in step.results)
    branches = any(isinstance(node, Lambda) for node in walk(step.operation))
    # A registered operator's kernel may not check its arguments, so it gets only those that its rule has vetted.
    # An `out=` argument of the wrong shape would be resized.
    if REGISTERED.fullmatch(step.op) or "out" in step.keywords:
        return False
    return gives_tensors and not (step.effects.data_dependent or step.condition or branches)


def is_written(step: Step) -> bool:
    return dict(step.choices).get(CALL, SIMPLEST) != SIMPLEST


def calls_written(program: ProgramData) -> set[tuple[tuple[str, str], ...]]:
    steps = filter(is_written, program.steps)
    return {tuple(choice for choice in step.choices if choice[0] in (CALL, LAYER)) for step in steps}


def by_rule(step: Step) -> Step:
    return replace(step, choices=tuple(choice for choice in step.choices if choice[0] not in (CALL, LAYER)))


def written(step: Step, operation: Operation, layer: str = "") -> Step:
    """The step with this operation, or with this constructor for its layer. Needs a rebuild."""
    operands = tuple(dict.fromkeys(value for value in (*step.operands, *operation.reads) if value in operation.reads))
    template = _renumbered(operation, {value: position for position, value in enumerate(operands)})
    # A choice such as `scalar=0` must not outlive the argument that it describes.
    gone = {repr(value) for value in step.literals} - {repr(node) for node in walk(operation)}
    choices = [choice for choice in by_rule(step).choices if choice[1] not in gone]
    choices += [(CALL, template.code), *[(LAYER, layer)] * bool(layer)]
    return replace(step, operation=operation, operands=operands, choices=tuple(choices))


def frozen(program: P) -> P:
    """With each call kept as it is, where its rule would draw other arguments or refuse an operand. Needs a rebuild."""
    steps = [
        written(step, step.operation)
        if can_be_written(step) and step.operation.spelling is not Spelling.LAYER
        else step
        for step in program.steps
    ]
    return replace(program, steps=tuple(steps))


def _build(hint: Step, imports: Sequence[str], b: Builder) -> None:
    choices = dict(hint.choices)
    template, constructor = _parsed(choices[CALL]), choices.get(LAYER, SIMPLEST)
    layer_at = template.args[0].id if template.spelling is Spelling.LAYER else None
    # Running a layer once doesn't show whether it updates its statistics.
    if layer_at is not None and (constructor == SIMPLEST or b.training):
        raise Misfit
    if is_invalid(template) or (b.settings.finite and any(map(is_non_finite, walk(template)))):
        raise Misfit
    dtypes = [b.values[value].dtype for at, value in enumerate(hint.operands) if at != layer_at and value in b.values]
    operands = [
        b.layer(constructor, [*dtypes, "float32"][0]) if position == layer_at else b.hinted_operand()
        for position in range(max(template.reads, default=-1) + 1)
    ]
    emit_probed(b, _renumbered(template, [value.id for value in operands]), operands, imports, strict=True)


class Editor(Builder):
    """A builder that also replays written steps, and remembers what each rule offered."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.options: dict[tuple[int, str], Sequence[Any]] = {}  # by a step's position and a choice's name

    def choose(self, name: str, options: Sequence[T], *args: Any, **kwargs: Any) -> T:
        self.options[len(self.steps), name] = options
        return super().choose(name, options, *args, **kwargs)

    def replay(self, hint: Step) -> list[Value]:
        if is_written(hint) and hint.op in self.settings.rules:
            with suppress(Misfit):
                return self._replay_written(hint)
        try:
            return super().replay(hint)
        except RuntimeError as error:
            # A registered operator may give a tensor that has no storage to look at.
            if REGISTERED.fullmatch(hint.op):
                raise Misfit from error
            raise

    def _replay_written(self, hint: Step) -> list[Value]:
        settings, rule = self.settings, self.settings.rules[hint.op]
        self.settings = replace(settings, rules={rule.name: rule._replace(build=partial(_build, hint, rule.imports))})
        try:
            results = super().replay(hint)
        finally:
            self.settings = settings
        step = self.steps[-1]
        effects = rule.effects._replace(draws=step.effects.draws or rule.effects.draws)
        if any(value.dtype not in dt.ALL for value in results):
            self.undo()
            raise Misfit
        self.steps[-1] = replace(step, choices=hint.choices, effects=effects)
        return results
