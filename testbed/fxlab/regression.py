"""What a finding's regression test uses: one example, judged with no search and no baseline."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from fxgen import Program
from fxgen.toolkit import layer, tensor
from fxlab import pytest_plugin
from fxlab.contract import checked
from fxlab.errors import Counterexample, NeverFired
from fxlab.findings import tally
from fxlab.findings.records import Result
from fxlab.judge.verdict import Status
from fxlab.reporting.text import printable
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan
from fxlab.search.surroundings import apart_from_the_caller

__all__ = ["check_example", "layer", "tensor"]


def check_example(
    my_pass: Any,
    module: torch.nn.Module,
    args: Sequence[Any],
    *,
    ir: str | Callable[..., Any] | None = None,
    dynamic: Sequence[Sequence[int]] = (),
    **contract: Any,
) -> None:
    """Raises `Counterexample` if the pass makes this module differ from eager. It may leave it alone, or refuse it.

    `dynamic` lists the dimensions of symbolic size in each argument. The other options are those of `check_pass`.
    """
    __tracebackhide__ = True
    with pytest_plugin.unwatched(), apart_from_the_caller():
        example: Any = module, tuple(args)
        if dynamic:
            shapes = tuple(dict.fromkeys(dims, torch.export.Dim.AUTO) or None for dims in dynamic)
            example = torch.export.export(*example, dynamic_shapes=shapes)
        plan = make_plan(my_pass, CheckOptions(ir, around=example, **checked(contract)))
        verdict = plan.subject.judge(
            replace(plan.case(Program(), plan.irs[0]), given=0, has_own_values=True, explain=True)
        )
    tally.count(result := Result(plan.subject.name, min_fired=0), verdict)
    if verdict.failed and (found := verdict.mismatch):
        parts = f"{found.kind}: {found.message}", verdict.explanation.diff, found.traceback
        raise Counterexample(printable("\n\n".join(filter(None, parts))), result)
    if verdict.status not in (Status.PASSED, Status.OUTSIDE) and not verdict.reason.startswith("refused"):
        raise NeverFired(f"the example couldn't be judged: {verdict.reason or verdict.status.value}", result)
