"""Makes a finding of a shrunk failure."""

import hashlib
import math
import platform
from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from fxgen import Inputs, Program
from fxgen.toolkit import Call, classes, is_static
from fxlab import timing
from fxlab._version import VERSION
from fxlab.findings.causes import cause_of
from fxlab.findings.records import Finding
from fxlab.findings.regression_test import regression_test
from fxlab.findings.replaying import TRIES, Judge, stored
from fxlab.findings.reproducer import reproducer
from fxlab.findings.shrinking import shows_again
from fxlab.findings.store import SCRIPT_HEADER
from fxlab.irs.ir import IR, flat, is_symbolic
from fxlab.judge.case import Case
from fxlab.judge.example import Example
from fxlab.judge.verdict import Verdict
from fxlab.oracles.mismatch import Symptom
from fxlab.oracles.observation import named_leaves
from fxlab.scripts.script import comment
from fxlab.subjects.subject import Subject

_REPEATS, _REPEATS_ON_A_SLOW_IR, _REPEATS_IF_INTERMITTENT = 6, 2, 20
_ONLY_AS_GIVEN = "The failure shows only on your own example, which isn't stored. Run the check again to see it."
_VALUES = {
    "normal": "ordinary values", "ties": "values with ties and zeros", "tiny": "tiny values", "large": "large values",
    "nan": "values with NaN", "inf": "values with infinities", "control": "a value that decides a size or a check",
    "positive": "positive values", "nonzero": "values other than 0", "divisor": "values other than 0 and -1",
}  # fmt: skip


def versions() -> dict[str, str]:
    return {"fxlab": VERSION, "torch": str(torch.__version__), "python": platform.python_version()}


def describe_inputs(program: Program, call: Call) -> list[str]:
    """After shrinking, an unusual dtype, layout, symbolic size or kind of values is one that the failure needs."""
    lines = []
    inputs = [(path, x) for path, x in named_leaves(flat(call.inputs(program, "cpu"))) if isinstance(x, torch.Tensor)]
    for leaf, (path, x) in zip(program.input_leaves(), inputs):
        sizes = [f"{n}" if is_static(size) else f"{size}={n}" for size, n in zip(leaf.type.shape or (), x.shape)]
        parts = [f"{leaf.type.dtype}[{', '.join(sizes)}]"]
        parts += [f"symbolic in dimension {dim}" for dim, size in enumerate(sizes) if "=" in size]
        gaps = "" if x.is_contiguous() else " (not contiguous)"
        parts.append(f"strides {x.stride()}{gaps}" if x.dim() else "no dimensions")
        parts += [f"storage offset {x.storage_offset()}"] * bool(x.storage_offset())
        fill = call.regime if leaf.fill == "normal" else leaf.fill
        special = fill in ("nan", "inf") and not (x.is_floating_point() and not x.isfinite().all())
        kind = f"indices below {fill}" if isinstance(fill, int) else _VALUES.get("normal" if special else fill, fill)
        lines.append(f"x{path[1:].replace(']', '', 1)}: {', '.join([*parts, kind])}")
    return lines


def _repeated(judge: Judge, case: Case, verdict: Verdict, sketch: IR | None) -> tuple[Verdict, str]:
    """The verdict with its explanation, and how often the failure repeats if it doesn't always."""
    assert verdict.mismatch is not None
    # A hang has been seen twice, and each time costs the whole limit. What is outside the domain is only listed.
    if verdict.mismatch.kind == "hang" or verdict.mismatch.needs:
        return verdict, ""
    slow = case.ir.is_slow or verdict.mismatch.symptom is Symptom.FATAL
    wanted, runs, explained = _REPEATS_ON_A_SLOW_IR if slow else _REPEATS, 0, list[Verdict]()
    while runs < wanted and not (explained and timing.deadline.has_passed()):
        runs += 1
        # It is the pass that may vary, so once the failure has been explained, a sketch that shows it will do.
        cheap = replace(case, ir=sketch or case.ir, shrinking=verdict.mismatch.kind, trusts_capture=True)
        if explained and sketch and shows_again(case, verdict, again := judge(cheap)):
            explained.append(again)
            continue
        sketch = None if explained else sketch
        if shows_again(case, verdict, again := judge(replace(case, explain=not explained))):
            explained.append(again)
        elif not slow:
            wanted = _REPEATS_IF_INTERMITTENT
    rate = f"it showed in {len(explained)} of {runs} more runs of the same program" if len(explained) < runs else ""
    return next(iter(explained), verdict), rate


def _finding(subject: Subject, case: Case, verdict: Verdict, which: str, **fields: Any) -> Finding:
    """`which` tells it from the subject's other findings."""
    mismatch, explanation = verdict.mismatch, verdict.explanation
    assert mismatch is not None
    name = "".join(char if char.isascii() and char.isalnum() else "_" for char in subject.name)[:40]
    digest = hashlib.sha256(f"{subject.identity}{case.ir.name}{case.device}{which}".encode()).hexdigest()[:8]
    return Finding(
        f"{name}_{mismatch.kind}_{digest}", subject.name, mismatch.kind, mismatch.message, operators=len(case.program),
        ir=case.ir.name, device=case.device, versions=versions(), cause=cause_of(case.program, verdict),
        error=mismatch.error if math.isfinite(mismatch.error or 0) else None, tolerance=mismatch.tolerance,
        traceback=mismatch.traceback, diff=explanation.diff, node=explanation.node, guilty=explanation.guilty,
        before=explanation.before, after=explanation.after, **fields,
    )  # fmt: skip


def _sizes(inputs: Inputs) -> list[list[int]]:
    return [list(x.shape) for x in tree_leaves(tuple(inputs)) if isinstance(x, torch.Tensor)]


def finding_on_an_example(subject: Subject, example: Example, case: Case, verdict: Verdict, seed: int) -> Finding:
    """For a failure that no program shows. The example is the user's data, so neither record nor script holds it."""
    mismatch = verdict.mismatch
    assert mismatch is not None
    calls = case.example, (case.example, *verdict.calls)[-1]
    traced, run = (_sizes(example.inputs_at(dict(call.bindings))) for call, _ in calls)
    summary = comment(f"{subject.name}: {mismatch.kind}: {mismatch.message}")
    return _finding(
        subject, case, verdict, f"{example.net}{traced}{verdict.explanation.diff}{mismatch.origin}",
        source=f"# Your own example, a {type(example.net).__name__}, as it was given.", caveat=_ONLY_AS_GIVEN,
        script=f"{SCRIPT_HEADER}\n#\n{summary}\nraise AssertionError({_ONLY_AS_GIVEN!r})\n", seed=seed,
        traced_sizes=traced, run_sizes=run, replay={"seed": 0, "program": None, "calls": [], "strict": True},
    )  # fmt: skip


def finding_of(subject: Subject, judge: Judge, case: Case, verdict: Verdict, seed: int, options: Any) -> Finding:
    """`options` is what `fxlab replay` needs besides the case."""
    sketch = case.ir.sketch if subject.takes_sketches and not is_symbolic(case.program) else None
    verdict, intermittent = _repeated(judge, case := replace(case, watched=True), verdict, sketch)
    program, mismatch, call = case.program, verdict.mismatch, (case.example, *verdict.calls)[-1].call
    assert mismatch is not None
    source, written = classes(program, case.device), reproducer(subject, case, verdict, TRIES if intermittent else 1)
    script, caveat = written[:2]
    return _finding(
        subject, case, verdict, f"{source}{program.leaves}", source=source, script=script, caveat=caveat, seed=seed,
        traced_sizes=_sizes(program.example()), run_sizes=_sizes(call.inputs(program, "cpu")),
        inputs=describe_inputs(program, call), replay=options | stored(case, verdict), intermittent=intermittent,
        needs=mismatch.needs, exemption=mismatch.exemption,
        test=regression_test(subject, case, verdict, options, written) if script and not intermittent else "",
    )  # fmt: skip
