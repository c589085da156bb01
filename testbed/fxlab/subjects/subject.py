"""A pass with its contract. The other kinds of subject replace `examine` and `script`."""

import copy
import io
import re
import textwrap
from collections.abc import Callable, Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from pkgutil import resolve_name
from typing import Any, Self

import torch
from torch import fx

from fxgen import Program
from fxgen.toolkit import Focus
from fxlab.contract import Contract, checked
from fxlab.errors import UsageError
from fxlab.irs.edge import EDGE
from fxlab.irs.export import EXPORT, cheaper_decompositions
from fxlab.irs.ir import EAGER, IR
from fxlab.judge import divergence
from fxlab.judge.applying import WrongForm
from fxlab.judge.case import Case
from fxlab.judge.earlier import as_told, earlier_forms
from fxlab.judge.example import Example, ExampleTrial
from fxlab.judge.form import FORMS, Form, entry_of, form_of
from fxlab.judge.passes import ThreeRuns
from fxlab.judge.spoiling import spoil_values
from fxlab.judge.trial import Trial
from fxlab.judge.variant import Pipeline, Variant, is_lifted
from fxlab.judge.verdict import Stop, Verdict
from fxlab.known.records import Known
from fxlab.naming import as_passes, name_of
from fxlab.oracles.mismatch import Mismatch
from fxlab.oracles.table import select
from fxlab.scripts.produced import produced_source
from fxlab.scripts.script import Script
from fxlab.subjects import hints, pass_script
from fxlab.subjects.exempting import Failure, exempted
from fxlab.subjects.hints import Hints
from fxlab.subjects.hosts import NO_HOST, Host
from fxlab.subjects.purpose import purpose_of
from fxlab.subjects.roles import kind_of
from fxlab.subjects.wrappers import real_passes

_SWITCHED_ON = {"enabled": True}  # an optional pass may do nothing unless it is built so


class Subject:
    """A pass, a list of passes or a torch.compile backend, with its contract.

    Args:
        passes: the pass, in any accepted form, or a list of them to run in order.
        name: its name in reports.
        role: what it is, if not a pass: "propagator" for `fn(gm, args)`, "tracer" for `fn(module, args, kwargs)`,
            or "tracker" for a `fn()` that gives a module tracker. "inserter" is the same as `inserts_asserts`.
        inserts_asserts: its job is to insert asserts, so on `checks` it is judged against eager alone.
        contract: what it takes and answers for. `fxlab.Contract` lists the options.
    """

    # The table of built-in subjects sets these.
    focus: Focus | None = None  # where to look, if its code doesn't say
    has_patterns = False  # despite a focus: it fires on some patterns, and not on most programs
    programs_a_capture = 0  # how many to put side by side, if that isn't left to the IR
    known: tuple[Known, ...] = ()
    unavailable: Callable[[], str | None] | None = None  # why it can't run here
    slow_imports: tuple[str, ...] = ()  # modules that it loads on first use
    system: str | None = None  # which of the five it is, for the benchmarks

    code: tuple[str, ...] = ()  # the modules or packages that do its work, if it is only an adapter

    # Each kind of subject sets these.
    role = "pass"
    takes_graphs = True  # otherwise it takes modules, and has no IR
    leaning: Focus | None = None  # the programs that its role needs, whatever its code names
    control_oracle = "values"  # the one that must refute a result after `spoil`

    examples: Sequence[Example] = ()  # the user's own, for one check

    def __new__(cls, *passes: Any, role: str = "pass", inserts_asserts: bool = False, **contract: Any) -> Self:
        if inserts_asserts and role not in ("pass", "inserter"):
            raise UsageError(f"inserts_asserts is for a pass, and not for the role {role!r}")
        return super().__new__(kind_of("inserter" if inserts_asserts else role) if cls is Subject else cls)

    def __init__(
        self,
        passes: Callable[..., Any] | Sequence[Callable[..., Any]],
        *,
        name: str | None = None,
        role: str = "pass",
        inserts_asserts: bool = False,
        **contract: Any,
    ) -> None:
        self.passes = as_passes([passes] if passes is None else passes) or ()
        if not self.passes:
            raise UsageError("the list of passes is empty")
        for fn in self.passes:
            if entry_of(fn) is None:
                raise UsageError(f"the subject is {type(fn).__name__}, which isn't callable. {FORMS}")
        self.name = name or "+".join(map(name_of, self.passes))
        self.identity = name or ""  # what stored files know it by; `as_subject` fills it in
        self.contract = Contract(**checked(contract))
        self.host, self.ir, self.has_own_setup = NO_HOST, EAGER, False

    def __repr__(self) -> str:
        return f"Subject({self.name})"

    def in_role(self, role: str | None) -> "Subject":
        """The same functions under the same contract, in the role that a command gives them."""
        if role in (None, self.role):
            return self
        if self.role != "pass" or self.focus:
            raise UsageError(f"{self.name} has the role {self.role}, and can't be checked as {role}")
        subject = kind_of(role)(self.passes)
        vars(subject).update(vars(self))
        return subject

    def usual_irs(self, host: Host) -> Sequence[Any]:
        """Those that it is checked on, if neither its contract nor the check names any."""
        return host.irs_of(self.passes[0])

    def for_one_check(self, host: Host = NO_HOST, ir: IR = EAGER, asked: Contract | None = None) -> Self:
        """A copy whose contract has what the check asks for, and otherwise the host's defaults.

        What a check works out about the passes is kept on the copy, since they may change before the next.
        """
        subject = copy.copy(self)
        own = asked.over(self.contract) if asked else self.contract
        subject.host, subject.ir, subject.has_own_setup = host, ir, own.after is not None
        subject.contract = replace(
            own,
            functional=own.functional or (host.functional and not subject._is_about_writes()),
            refusals=(*own.refusals, *map(resolve_name, host.refusals)),
            after=subject._hosts_setup() if own.after is None else own.after,
            tolerance=host.tolerance if own.tolerance is None else own.tolerance,
        )
        return subject

    def _is_about_writes(self) -> bool:
        """Graphs have writes until they are lowered. Only a pass whose code deals with them is given any."""
        hints = self.hints if self.ir is EXPORT else Hints()
        named = (name for name in +hints.operators if re.fullmatch(r"[a-z]\w*[a-z\d]_", name))
        return any(hasattr(torch.ops.aten, name) for name in named)

    def _hosts_setup(self) -> tuple[Any, ...]:
        """What the host runs before the passes. Of a list that has one of them, only the part before it."""
        kinds = [given if isinstance(given, type) else type(given) for given in self.passes]
        keyed = self.host.prepared_by.items() if self.ir is EDGE else ()
        names = [*self.host.after, *(name for key, first in keyed if key in self.hints.words for name in first)]
        return tuple(takewhile(lambda earlier: earlier not in kinds, map(resolve_name, names)))

    def _form(self, given: Any) -> Form:
        offered = {**_SWITCHED_ON, **({} if self.ir is EDGE else self.host.before_edge)}
        form = form_of(given, self.ir.gives, offered)
        # TICO's pass manager repeats its passes itself.
        form.manager = None if form.method == "run" else self.host.managers.get(form.takes)
        form.unlifted = self.host.unlifts_before_edge and self.ir is not EDGE and form.takes == "gm"
        return form

    @cached_property
    def forms(self) -> list[Form]:
        return [self._form(given) for given in self.passes]

    @cached_property
    def setup(self) -> list[Form]:
        return [self._form(given) for given in self.contract.after or ()]

    @cached_property
    def hints(self) -> hints.Hints:
        return hints.scan([form.fn for form in self.forms])

    @cached_property
    def watched(self) -> Hints:
        """The code whose lines a check counts."""
        if self.code:
            return hints.whole(self.code)
        given = [form.fn for form in self.forms]
        real = [fn for outer in given for fn in real_passes(outer)]
        return self.hints if list(map(id, real)) == list(map(id, given)) else hints.scan(real)

    @cached_property
    def _pipeline(self) -> Pipeline:
        files, purpose = frozenset(self.watched.files | self.hints.files), purpose_of(self.hints)
        return Pipeline(self.forms, False, files, purpose, self.contract.precondition, self.setup, self.host.is_strict)

    def pipeline_on(self, ir: IR, passes: int | None = None) -> Pipeline:
        """With only so many of the passes, if `passes` is given."""
        return replace(self._pipeline, forms=self.forms[:passes], lifted=is_lifted([*self.setup, *self.forms], ir))

    @property
    def takes_sketches(self) -> bool:
        return self.role == "pass"

    def oracles_on(self, ir: IR) -> frozenset[str]:
        by_default = set(ir.allow) - {"checks"} if self.role == "inserter" else {*ir.allow, *self.host.allow}
        allow, also = self.contract.allow, self.contract.also
        compiles_backward = ir.hosted and "bw_compiler" in self.hints.words
        also_by_default = {*ir.also, *["gradients"] * compiles_backward} - {*allow}
        return select((*allow, *by_default - {*also}), (*also, *also_by_default))

    def prepare(self, program: Program) -> Program:
        """A pass that is given example inputs gets them as a flat list, so its graph must take them by position."""
        return by_position_only(program) if any(form.inputs for form in (*self.setup, *self.forms)) else program

    def trial(self, case: Case) -> Trial:
        terms = case, self.contract.refusals, self.host.refuses_in_words
        return Trial(*terms) if case.given is None else ExampleTrial(*terms, given=self.examples[case.given])

    def judge(self, case: Case) -> Verdict:
        with self.host.context() if self.host.context else nullcontext():
            procedure = self._run_host_pipeline if case.in_pipeline else self.examine
            verdict = as_told(case.earlier, self.trial(case).run(procedure))
        if case.explain and verdict.failed and len(self.passes) > 1 and not verdict.poisoned:
            verdict.explanation.guilty = self._guilty(case)
        return verdict

    def is_in_host_pipeline(self, ir: IR) -> bool:
        """Unless the user has said what runs before it, that pipeline decides which graphs it is given."""
        pipeline = self.host.pipeline if len(self.passes) == 1 and not self.has_own_setup else None
        return pipeline is not None and pipeline.runs(self.passes[0], ir.name)

    def _run_host_pipeline(self, trial: Trial) -> None:
        assert self.host.pipeline is not None
        with trial.capturing():
            program = EXPORT.capture(trial.case.program, trial.case.device).graph
        with trial.applying("the pipeline"), redirect_stdout(io.StringIO()), cheaper_decompositions():
            self.host.pipeline.by_ir[trial.case.ir.name](program)  # type: ignore[arg-type]

    def _guilty(self, case: Case) -> str:
        """The last pass of the shortest prefix that fails."""
        total = len(self.passes)
        fails = (count for count in range(1, total) if self.judge(replace(case, passes=count, explain=False)).failed)
        count = next(fails, total)
        return f"{name_of(self.forms[count - 1].fn)} (pass {count} of {total})"

    def _setup_for(self, case: Case) -> list[Form]:
        return [*self.setup, *earlier_forms(case.earlier, self.forms, self.pipeline_on(case.ir).lifted)]

    def examine(self, trial: Trial) -> None:
        """Fills in the trial's verdict, or raises `Stop`."""
        pipeline = self.pipeline_on(trial.case.ir, trial.case.passes)
        spoil = self.spoil if trial.case.spoilt else None
        variant = Variant(trial, replace(pipeline, setup=self._setup_for(trial.case), spoil=spoil))
        try:
            self.run(variant.build())
        except Stop as stop:
            if isinstance(stop.__cause__, WrongForm):
                return self.examine(trial)
            stop.mismatch = stop.mismatch and self.exempted(trial.case, stop.mismatch, variant)
            self._record(variant, failed=stop.mismatch is not None)
            raise
        return self._record(variant)

    def run(self, variant: Variant) -> None:
        ThreeRuns(variant.trial, variant).run()

    def spoil(self, gm: fx.GraphModule, sites: Sequence[str]) -> bool:
        """Makes its result wrong, for a positive control. `sites` names where it rewrote. False if nothing can be."""
        return spoil_values(gm, sites)

    def exempted(self, case: Case, mismatch: Mismatch, variant: Variant | None = None) -> Mismatch:
        return exempted(Failure(self, case, mismatch, variant))

    def _record(self, variant: Variant, failed: bool = False) -> None:
        verdict = variant.trial.verdict
        if variant.case.explain and (failed or verdict.mismatch):
            verdict.explanation = divergence.explain(variant)
            with suppress(Exception):  # it gave no graph, or one that holds what has no source
                verdict.explanation.produced = produced_source(variant.module)
        verdict.mismatch = verdict.mismatch and self.exempted(variant.case, verdict.mismatch, variant)
        verdict.fired, verdict.opaque = variant.fired, variant.opaque and not variant.fired
        verdict.rewritten, verdict.takes = (
            tuple(sorted(variant.rewritten)),
            tuple(form.takes for form in (*variant.pipeline.setup, *self.forms)),
        )
        variant.coverage.record_in(verdict)

    def script(self, script: Script) -> list[str]:
        """The lines of a reproducer's test."""
        lines = pass_script.applying(script, self._setup_for(script.case), self.forms)
        if self.host.context:
            return [f"with {script.spell(self.host.context)}():", textwrap.indent("\n".join(lines).strip(), "    ")]
        return lines


def by_position_only(program: Program) -> Program:
    return replace(program, leaves=tuple(replace(leaf, keyword=False) for leaf in program.leaves))
