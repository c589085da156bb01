"""A case as stored data, and back."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fxgen.toolkit import Call, storage
from fxlab.errors import UsageError, first_line
from fxlab.irs.whole import overload_named
from fxlab.judge.case import Case, Role, Scheduled
from fxlab.judge.earlier import way_named
from fxlab.judge.verdict import Verdict

Judge = Callable[[Case], Verdict]
TRIES = 100  # for a failure that doesn't always repeat


def stored(case: Case, verdict: Verdict) -> dict[str, Any]:
    calls = [call._asdict() | {"role": str(role)} for call, role in verdict.calls]
    unusual = {"earlier": case.earlier, "whole": list(case.whole), "strict": case.strict}
    optional = {name: value for name, value in unusual.items() if value}
    return {"seed": case.seed, "program": storage.dump(case.program), "calls": calls} | optional


def restored(replay: dict[str, Any], as_case: Callable[..., Case]) -> Case:
    """`as_case` makes a case of a program. Raises ValueError, naming the cause, if the data are damaged."""
    try:
        if replay["program"] is None:
            raise UsageError("the finding shows only on your own example, which isn't stored; run its check again")
        case = as_case(storage.load(replay["program"]))
        calls = tuple(
            Scheduled(Call(tuple(map(tuple, call["bindings"])), call["seed"], call["regime"]), Role(call["role"]))
            for call in replay["calls"]
        )
        for call, _ in calls:
            call.inputs(case.program, "cpu")
        whole = tuple(overload_named(name).__name__ for name in replay.get("whole", ()))
        earlier = way_named(replay.get("earlier", ""))
        strict = bool(replay.get("strict"))
        return replace(case, seed=int(replay["seed"]), calls=calls, earlier=earlier, whole=whole, strict=strict)
    except (KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise ValueError(f"can't read the stored calls ({first_line(error)})") from error


def replayed(judge: Judge, case: Case, intermittent: str) -> Verdict:
    """The verdict on a stored finding. An intermittent one is given many chances to show."""
    for _ in range(TRIES if intermittent else 1):
        if (verdict := judge(case)).mismatch:
            break
    return verdict
