"""A pass whose job is to insert asserts must raise where eager does, even if the captured graph didn't."""

import re

from torch import fx

from fxgen.program.calls import Call, holds
from fxgen.program.sizes import symbols_named_in
from fxlab.judge.fingerprint import operator_name
from fxlab.judge.passes import ThreeRuns
from fxlab.judge.variant import Variant
from fxlab.oracles.mismatch import Mismatch
from fxlab.subjects.subject import Subject

_DATA_READS = ("item", "_local_scalar_dense", "nonzero")


def _scalar_sources(gm: fx.GraphModule) -> set[int]:
    """The positions of the inputs that the graph reads a data-dependent number from."""
    pending = [node for node in gm.graph.nodes if operator_name(gm, node) in _DATA_READS]
    seen = set(pending)
    while pending:
        new = set(pending.pop().all_input_nodes) - seen
        seen |= new
        pending += new
    # Dynamo drops and reorders placeholders but keeps the inputs' names; make_fx keeps only their order.
    placeholders = enumerate(gm.graph.find_nodes(op="placeholder"))
    named = [(position, re.search(r"x(\d+)", node.name)) for position, node in placeholders if node in seen]
    return {int(name[1]) if name else position for position, name in named}


class InserterRuns(ThreeRuns):
    def needs_every_call(self) -> bool:
        return True

    def answers_alone_for(self, mismatch: Mismatch, call: Call) -> bool:
        return mismatch.kind == "checks" and self.can_be_checked(call)

    def can_be_checked(self, call: Call) -> bool:
        """Export deletes an `item()` that only a float check reads. No later pass can assert on what isn't there."""
        program, bindings = self.case.program, dict(call.bindings)
        broken = [step.condition for step in program.steps if step.condition and not holds(step.condition, bindings)]
        if not broken:
            return True
        kept = _scalar_sources(self.variant.untouched.module)
        lost = {f"u{leaf.id}" for index, leaf in enumerate(program.input_leaves()) if index not in kept}
        return any(lost.isdisjoint(symbols_named_in(condition)) for condition in broken)

    def run(self) -> None:
        variant = self.variant
        variant.fired |= "_assert_scalar" in getattr(variant.module, "code", "")
        super().run()


class Inserter(Subject):
    role = "inserter"

    def run(self, variant: Variant) -> None:
        InserterRuns(variant.trial, variant).run()
