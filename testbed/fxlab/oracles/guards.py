"""A pass may not narrow the sizes that a symbolic graph is good for."""

from collections.abc import Iterator
from typing import Any

from fxlab.irs.admission import Admission
from fxlab.irs.ir import fake_inputs
from fxlab.oracles.mismatch import Mismatch, Symptom, rerun
from fxlab.oracles.sides import Rewrite


def ruled_out(before: Admission, after: Admission, inputs: list[Any]) -> str | None:
    if not before.admits(inputs) or after.admits(inputs):
        return None
    added = ", ".join(str(guard.expr) for guard in after.shape_env.guards[len(before.guards) :])
    return f"the pass adds the guard {added}, which rules out sizes {[tuple(x.shape) for x in inputs]}"


def check(rewrite: Rewrite) -> Iterator[Mismatch]:
    before, after = rewrite.admission, Admission(rewrite.fakes)
    for inputs, source in rewrite.other_sizes() if len(after.guards) > len(before.guards) else ():
        if problem := ruled_out(before, after, inputs):
            noted = "fakes = fake_inputs(gm)\nadmitted = Admission(fakes)"
            in_script = rerun(ruled_out, "admitted", "Admission(fakes)", source, before=noted, uses=(fake_inputs,))
            yield Mismatch("sizes", Symptom.GUARD, problem, in_script, origin="guard")
            return
