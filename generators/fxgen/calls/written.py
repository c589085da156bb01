"""Steps whose call is written out: an imported one, or one with arguments that its rule would never choose.

Such a step holds its source among its choices, and a probe gives its types. Where it no longer runs, or an edit takes
that choice away, its rule takes over.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import count

from fxgen.calls.probe import emit, probe
from fxgen.calls.repair import in_one_dtype, refitted
from fxgen.grow.builder import Builder, Misfit
from fxgen.grow.settings import Rule
from fxgen.program import dtypes as dt
from fxgen.program.choices import StepKind, Verbatim, rule_id
from fxgen.program.expressions import Operation, Ref, Spelling, is_literal, mapped, walk
from fxgen.program.parsing import parse
from fxgen.program.records import REFERENCE, UNAPPLIED, ProgramData, Step

# The names of the two choices: the call, in which `$0` is the first operand, and its layer's constructor.
CALL, LAYER = "written call", "written layer"


def can_be_written(step: Step) -> bool:
    """Whether running it once tells all that there is to know about it."""
    if "lambda" in step.code:
        return False
    if step.kind is StepKind.IMPORTED:
        return step.operation.spelling is not Spelling.ASSIGNMENT and step.operation.target != "torch._check"
    # A registered operator's kernel may not check its arguments, so it gets only those that its rule has vetted.
    # An `out=` argument of the wrong shape would be resized.
    if step.kind is StepKind.REGISTERED or "out" in step.keywords or step.effects.data_dependent or step.condition:
        return False
    return bool(step.results) and all(kind.shape is not None for _, kind in step.results)


def _numbered(operation: Operation) -> str:
    """In an imported call, each place is an operand of its own."""
    places = count()
    return REFERENCE.sub(lambda _: f"${next(places)}", operation.code)


def template_of(step: Step) -> str:
    """Empty if the call is left to the step's rule."""
    if type(template := step.choices.get(CALL)) is Verbatim:
        return template.text
    return _numbered(step.operation) if step.kind is StepKind.IMPORTED and step.operation is not UNAPPLIED else ""


def calls_written(program: ProgramData) -> set[tuple[Verbatim, Verbatim | None]]:
    return {(call, step.choices.get(LAYER)) for step in program.steps if (call := step.choices.get(CALL))}


def by_rule(step: Step) -> Step:
    return replace(step, choices=step.choices.without(CALL, LAYER)) if step.choices.get(CALL) else step


def written(step: Step, operation: Operation) -> Step:
    """The step with this operation. Needs a rebuild."""
    if step.kind is StepKind.IMPORTED:
        operands, template = tuple(map(int, REFERENCE.findall(operation.code))), _numbered(operation)
    else:
        operands = tuple(dict.fromkeys(each for each in (*step.operands, *operation.reads) if each in operation.reads))
        template = REFERENCE.sub(lambda found: f"${operands.index(int(found[1]))}", operation.code)
    choices = step.choices
    if operation is not step.operation:
        # A choice such as `scalar=0` must not outlive the argument that it describes.
        gone = {*map(repr, step.literals)} - {repr(node) for node in walk(operation) if is_literal(node)}
        choices = choices.without(*[name for name, value in choices.items() if repr(value) in gone])
    return replace(step, operation=operation, operands=operands, choices=choices | {CALL: Verbatim(template)})


_parsed = lru_cache(maxsize=4096)(parse)


@lru_cache(maxsize=4096)
def filled_in(template: str, operands: tuple[int, ...]) -> Operation:
    if max(_parsed(template).reads, default=-1) >= len(operands):
        raise Misfit
    return mapped(_parsed(template), lambda node: Ref(operands[node.id]) if type(node) is Ref else node)


def emit_first(steps: Iterable[Step], b: Builder) -> None:
    """Ends a rule with the first of these written steps that runs."""
    first = None
    for step in steps:
        try:
            outcome = probe(b, step.operation)
        except Misfit as misfit:
            first = first or misfit
            continue
        if step.kind is StepKind.IMPORTED or all(kind.dtype in dt.EVERY for kind in outcome.types):
            b.record(step.operands, step.choices)
            return emit(b, step.operation, outcome)
    raise first or Misfit


def with_repairs(b: Builder, step: Step) -> Iterator[Step]:
    yield step
    if all(value in b.values for value in step.operands):
        yield from (written(step, call) for call in in_one_dtype(b, step.operation))
        # A rule refits its operands better.
        if step.kind is StepKind.IMPORTED:
            yield from (written(step, call) for call in refitted(b, step.operation))


def build_written(b: Builder) -> None:
    operation = filled_in(template_of(b.hint), b.hint.operands)
    # Running a layer once doesn't show whether it updates its statistics.
    if operation.spelling is Spelling.LAYER and b.training and b.rule.kind is not StepKind.IMPORTED:
        raise Misfit
    emit_first(with_repairs(b, replace(b.hint, operation=operation)), b)


@lru_cache(maxsize=1024)
def imported_rule(key: str, imports: tuple[str, ...]) -> Rule:
    """It reads the call from the step that it replays, so it serves every program that has the operator."""
    return Rule(key, "imported", build_written, (rule_id(key).operator,), data_sized=True, weight=0, imports=imports)
