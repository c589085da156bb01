"""A pass whose job is to insert asserts must raise where eager does, even if the captured graph didn't."""

import re
import textwrap
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from torch import fx

from fxgen.toolkit import Call, Focus, holds, symbols_named_in
from fxlab.hosts.base import NO_HOST, Host
from fxlab.irs.admission import Admission
from fxlab.irs.aten import ATEN
from fxlab.irs.ir import IR, is_symbolic
from fxlab.judge.case import Case, Scheduled
from fxlab.judge.fingerprint import operator_name
from fxlab.judge.form import form_of
from fxlab.judge.passes import ThreeRuns
from fxlab.judge.trial import Trial
from fxlab.judge.verdict import Status, Stop, Verdict
from fxlab.oracles.metadata import nodes_of
from fxlab.oracles.mismatch import Mismatch
from fxlab.passes import record_checks
from fxlab.scripts.script import Script
from fxlab.subjects.subject import Subject

_DATA_READS = ("item", "_local_scalar_dense", "nonzero", "cond")  # a branch may read its own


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


def _is_recorded(case: Case) -> bool:
    """Some graphs come as a user's own `make_fx` gives them, with no record of their checks."""
    return case.ir.name != ATEN.name or case.seed % 3 != 1


class InserterRuns(ThreeRuns):
    breaks_sizes = True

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

    def calls(self) -> list[Scheduled]:
        """A check on input sizes must fail at any size that the graph would be for without its checks."""
        if not (self.breaks_sizes and (unchecked := Admission(self.variant.fakes, checks=False)).shape_env):
            return super().calls()
        return self.trial.schedule(self._admits, lambda call: unchecked.admits(self.trial.inputs(call)))

    def run(self) -> None:
        variant = self.variant
        variant.fired |= "_assert_scalar" in getattr(variant.module, "code", "")
        super().run()


class Inserter(Subject):
    role = "inserter"
    control_oracle = "checks"
    runs = InserterRuns
    leaning = Focus(
        ("check",),
        {"data": 2, "computed_sizes": 0.3},
        symbolic=0.8,
        strength=0.6,
        openings=("relations",) * 7 + ("data",),
    )

    def usual_irs(self, host: Host) -> Sequence[Any]:
        """An exported graph has its asserts already, so there an inserter that does nothing is right."""
        takes_programs = any(form_of(given).needs_program for given in self.passes)
        return ("aten",) if host is NO_HOST and not takes_programs else super().usual_irs(host) or ("export",)

    def adapted(self, ir: IR) -> IR:
        """A sketch of fixed sizes has nothing to assert."""
        return ir if ir.sketch and ir.sketch.symbolic else replace(ir, sketch=None)

    def spoil(self, gm: fx.GraphModule, sites: Sequence[str]) -> bool:
        """Drops every assert, since one alone may repeat another."""
        asserts = [node for node in nodes_of(gm) if "assert" in str(node.target) and not node.users]
        for node in asserts:
            node.graph.erase_node(node)
        return bool(asserts)

    def judge(self, case: Case) -> Verdict:
        if not _is_recorded(case):
            case = replace(case, ir=replace(case.ir, context=nullcontext))
        # Following what it compares in a graph would lead away from checks.
        return replace(super().judge(case), wants=())

    def examine(self, trial: Trial) -> None:
        if (trial.case.ir.name == ATEN.name or trial.case.ir.screens) and not is_symbolic(trial.case.program):
            raise Stop(Status.SKIPPED, "the graph has no ShapeEnv")
        super().examine(trial)

    def script(self, script: Script) -> list[str]:
        lines = super().script(script)
        if not (_is_recorded(script.case) and any(name.startswith("fxlab.passes") for name in self.hints.libraries)):
            return lines
        # fxlab's inserter reads the record that the check's own capture kept.
        return [f"with {script.spell(record_checks)}():", textwrap.indent("\n".join(lines).strip(), "    ")]
