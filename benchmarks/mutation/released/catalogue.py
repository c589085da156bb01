"""The list of mutants. Each has a witness: a program on which it fails, and the unchanged pass doesn't."""

import hashlib
import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import fxlab
from benchmarks.mutation.guards import guards_in
from fxlab.findings.replaying import restored
from fxlab.judge.verdict import Status
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan
from fxlab.subjects.loading import load_object


@dataclass(frozen=True)
class DeletedGuard:
    subject: str  # the pass, as `fxlab check` takes it
    ir: str | None  # None leaves it to the pass's host
    module: str  # where the guard is
    name: str  # of the mutant
    found: str  # by a "search" of the unchanged pass, or by "reading" it
    kind: str  # of the witness's failure
    witness: dict  # as a finding stores its program and calls
    is_set_aside: bool

    @property
    def label(self):
        """It tells nothing of one that is set aside."""
        digest = hashlib.sha256(f"{self.subject} {self.name}".encode()).hexdigest()
        return f"set aside {digest[:8]}" if self.is_set_aside else self.name

    def load(self):
        """The subject to check, and the change to it."""
        given = load_object(self.subject)
        mutant = next((each for each in guards_in([self.module]) if each.name == self.name), None)
        if mutant is None:
            raise LookupError(f"the installed package doesn't have the guard {self.label}")
        return fxlab.Subject(given, irs=self.ir or ()), mutant

    def has_a_witness(self):
        subject, mutant = self.load()
        plan = make_plan(subject, CheckOptions())
        case = restored(self.witness, partial(plan.case, ir=plan.ir_named(self.witness["ir"])))
        with mutant.applied():
            fails = plan.subject.judge(case).failed
        return fails and plan.subject.judge(case).status is Status.PASSED


def _listed(file, is_set_aside):
    lines = Path(__file__).with_name(file).read_text().splitlines()
    return [DeletedGuard(**json.loads(line), is_set_aside=is_set_aside) for line in lines]


SETS = {"set-aside": _listed("set_aside.jsonl", True), "open": _listed("open.jsonl", False)}
SETS["all"] = [*SETS["set-aside"], *SETS["open"]]
