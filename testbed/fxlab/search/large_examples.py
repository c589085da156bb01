"""A large example is checked part by part first: judging and shrinking the whole would take minutes and gigabytes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from fxgen import Program
from fxgen.toolkit import parts_of, region, small_parts_of
from fxlab.irs.ir import is_symbolic
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status
from fxlab.search.checker import Checker


def _rewritten(checker: Checker, parts: Iterable[Program]) -> Iterator[Case]:
    """Each part that the pass rewrites. The rewritten steps come first, since what follows them may hide an error."""
    plan = checker.plan
    for part in parts:
        for ir in checker.irs:
            case, sketch = checker.case(part, ir, 0), plan.sketch_of(ir)
            can_screen = sketch is not None and (sketch.symbolic or not is_symbolic(part))
            verdict = checker.judge(replace(case, ir=sketch if sketch and can_screen else ir, trusts_capture=True))
            if verdict.status is Status.PASSED and not (verdict.fired or verdict.opaque):
                continue
            names = {name.removesuffix("_copy").lower() for name in verdict.rewritten}
            if positions := [at for at, step in enumerate(part.steps) if step.operator.lower() in names]:
                yield checker.case(region(part, positions, 0, plan.settings), ir, 0)
            yield case


def _check(checker: Checker, parts: Iterable[Program]) -> tuple[bool, bool]:
    """Whether the pass fires on one, and whether one gives a new finding, at which it stops."""
    known, fired = len(checker.result.findings), False
    for case in _rewritten(checker, parts):
        fired |= checker.check(case).fired
        if len(checker.result.findings) > known:
            return True, True
    return fired, False


def a_part_fails(checker: Checker, program: Program, scaled: bool = True) -> bool:
    """If `scaled`, the parts have small sizes, unless the pass fires on none of those."""
    fired, fails = _check(checker, small_parts_of(program, checker.plan.settings)) if scaled else (False, False)
    return fails if fired else _check(checker, parts_of(program, checker.plan.settings))[1]
