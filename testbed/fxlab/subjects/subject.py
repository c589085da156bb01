"""A pass with its contract. The other kinds of subject replace `examine` and `script`."""

import copy
import io
import re
import textwrap
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from dataclasses import replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Self

from torch import fx

from fxgen import Program
from fxgen.toolkit import SMALL, Focus
from fxlab.contract import Contract, checked
from fxlab.errors import UsageError
from fxlab.hosts.base import NO_HOST, Host
from fxlab.irs.export import EXPORT, cheaper_decompositions
from fxlab.irs.ir import EAGER, IR
from fxlab.irs.staging import Stage
from fxlab.judge import divergence
from fxlab.judge.applying import WrongForm
from fxlab.judge.case import Case
from fxlab.judge.coverage import Coverage, covering
from fxlab.judge.earlier import REUSED, as_told, earlier_forms
from fxlab.judge.example import Example, ExampleTrial
from fxlab.judge.form import FORMS, Form, entry_of, form_of, is_lifted
from fxlab.judge.passes import ThreeRuns
from fxlab.judge.spoiling import spoil_values
from fxlab.judge.trial import Trial
from fxlab.judge.variant import Pipeline, Variant
from fxlab.judge.verdict import Status, Stop, Verdict
from fxlab.known.records import Known
from fxlab.naming import as_passes, name_of
from fxlab.oracles.mismatch import Mismatch
from fxlab.oracles.table import select
from fxlab.scripts.produced import produced_source
from fxlab.scripts.script import Script
from fxlab.subjects import hints, next_stage, pass_script, reuse
from fxlab.subjects.calling import Calling
from fxlab.subjects.exempting import Failure, exempted
from fxlab.subjects.hints import Hints
from fxlab.subjects.next_stage import NextStage
from fxlab.subjects.purpose import purpose_of
from fxlab.subjects.roles import kind_of
from fxlab.subjects.terms import Terms, terms_of
from fxlab.subjects.wrappers import real_passes

_OF_TRAINING = re.compile(r"bw_compiler|partition(er)?_fn")  # a backend that names one of these compiles a backward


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
    is_built_in = False
    code: tuple[str, ...] = ()  # what does its work, if it is only an adapter: modules, or one module:name
    has_patterns = False  # it declares some, which its adapter doesn't show
    owns_aot_autograd = False  # it is one of PyTorch's own backends, and answers for that too
    programs_a_capture = 0  # how many to put side by side, if that isn't left to the IR
    known: tuple[Known, ...] = ()
    unavailable: Callable[[], str | None] | None = None  # why it can't run here
    slow_imports: tuple[str, ...] = ()  # modules that it loads on first use
    system: str | None = None  # which of the five it is, for the benchmarks

    # Each kind of subject sets these.
    role = "pass"
    takes_graphs = True  # otherwise it takes modules, and has no IR
    runs = ThreeRuns
    takes_sketches = True
    samples_lines = False
    leaning: Focus | None = None  # the programs that its role needs, whatever its code names
    control_oracle = "values"  # the one that must refute a result after `spoil`

    # A check sets these.
    examples: Sequence[Example] = ()  # the user's own
    calling: Calling | None = None  # if nobody has said whether the pass takes a lifted graph
    guesses_without_programs: Collection[str] = ()  # the IRs that are only guesses, and give no ExportedProgram
    _lifted: bool | None = None  # while that is being tried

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
            if not callable(fn) and entry_of(fn) is None and type(fn).__module__ == "builtins":
                raise UsageError(f"the subject is {type(fn).__name__}, which isn't callable. {FORMS}")
        self.name = name or "+".join(map(name_of, self.passes))
        self.identity = name or ""  # what stored files know it by; `as_subject` fills it in
        self.contract = Contract(**checked(contract))
        self.host, self.defaults, self.ir, self.has_own_setup = NO_HOST, Contract(), EAGER, False
        self.terms, self._next_stage = Terms(self.contract), NextStage()

    def __repr__(self) -> str:
        return f"Subject({self.name})"

    def in_role(self, role: str | None) -> "Subject":
        """The same functions under the same contract, in the role that a command gives them."""
        if role in (None, self.role):
            return self
        if self.role != "pass" or self.is_built_in:
            raise UsageError(f"{self.name} has the role {self.role}, and can't be checked as {role}")
        subject = kind_of(role)(self.passes)
        vars(subject).update(vars(self))
        return subject

    def usual_irs(self, host: Host) -> Sequence[Any]:
        """Those that it is checked on, if neither its contract nor the check names any."""
        return host.irs(self.passes[0])

    def for_one_check(self, host: Host = NO_HOST, ir: IR = EAGER, asked: Contract | None = None) -> Self:
        """A copy whose contract has what the check asks for, and otherwise the host's defaults.

        What a check works out about the passes is kept on the copy, since they may change before the next.
        """
        subject = copy.copy(self)
        own = asked.over(self.contract) if asked else self.contract
        subject.host, subject.ir, subject.has_own_setup = host.on(ir.name), ir, own.after is not None
        subject.terms, subject._next_stage = terms_of(self.passes, own, subject.host, subject.hints), NextStage()
        subject.contract, subject.defaults = subject.terms.contract, subject.terms.defaults
        return subject

    @cached_property
    def forms(self) -> list[Form]:
        return [form_of(given, self.ir.gives, self.host) for given in self.passes]

    @cached_property
    def _unused(self) -> list[Form]:
        return self.forms if self.ir.hosted or self.is_built_in else reuse.copies_of(self.forms)

    @cached_property
    def setup(self) -> list[Form]:
        return [form_of(given, self.ir.gives, self.host) for given in self.contract.after or ()]

    @cached_property
    def hints(self) -> hints.Hints:
        return hints.scan([form.fn for form in self.forms])

    @cached_property
    def watched(self) -> Hints:
        """The code whose lines a check counts."""
        if self.code:
            return hints.scan(map(resolve_name, self.code)) if ":" in self.code[0] else hints.whole(self.code)
        given = [form.fn for form in self.forms]
        real = [fn for outer in given for fn in real_passes(outer)]
        return self.hints if list(map(id, real)) == list(map(id, given)) else hints.scan(real)

    def followed(self, case: Case) -> frozenset[str] | None:
        """The files whose lines are followed. That doubles a subject's time, so some have it on only some programs."""
        is_sampled = case.is_followed and len(case.program) <= SMALL and (case.seed < 8 or case.seed % 6 == 0)
        return frozenset(self.watched.files | self.hints.files) if is_sampled or not self.samples_lines else None

    @contextmanager
    def following(self, trial: Trial) -> Iterator[None]:
        """For a subject whose work is done outside a `Variant`."""
        coverage = Coverage()
        try:
            with covering(self.followed(trial.case) or (), coverage):
                yield
        finally:
            coverage.record_in(trial.verdict)

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(
            self.forms, False, purpose=purpose_of(self.hints), precondition=self.contract.precondition,
            is_strict=self.host.is_strict, owns_aot_autograd=self.owns_aot_autograd,
        )  # fmt: skip

    def pipeline_for(self, case: Case) -> Pipeline:
        forms, setup = self.forms, self.setup
        if self._lifted is not None:
            forms, setup = ([replace(form, lifted=self._lifted) for form in some] for some in (forms, setup))
        lifted = is_lifted([*setup, *forms], case.ir)
        setup = [*setup, *earlier_forms(case.earlier, forms, lifted)]
        return replace(
            self._pipeline, forms=forms[: case.passes], lifted=lifted, files=self.followed(case),
            setup=setup, spoil=self.spoil if case.spoilt else None,
        )  # fmt: skip

    def adapted(self, ir: IR) -> IR:
        """The IR as this subject needs it captured."""
        return ir.without("lowering") if isinstance(ir, Stage) and next_stage.NAME in self.contract.allow else ir

    def oracles_on(self, ir: IR) -> frozenset[str]:
        by_default = set(ir.allow) - {"checks"} if self.role == "inserter" else {*ir.allow, *self.defaults.allow}
        allow, also = self.contract.allow, self.contract.also
        # The built-in subjects' own next stages are not these, and the catalogue has no entries for them.
        goes_on = self.role == "pass" and not self.is_built_in and (ir.hosted or next_stage.stage_after(self.host, ir))
        by_default |= set() if goes_on else {next_stage.NAME}
        compiles_backward = ir.hosted and any(map(_OF_TRAINING.search, self.hints.words))
        also_by_default = {*ir.also, *self.defaults.also, *["gradients"] * compiles_backward} - {*allow}
        return select((*allow, *by_default - {*also}), (*also, *also_by_default))

    def prepare(self, program: Program) -> Program:
        """A pass that is given example inputs gets them as a flat list, so its graph must take them by position."""
        return by_position_only(program) if any(form.inputs for form in (*self.setup, *self.forms)) else program

    def trial(self, case: Case) -> Trial:
        terms = case, self.contract.refusals, self.host.is_a_device
        return Trial(*terms) if case.given is None else ExampleTrial(*terms, given=self.examples[case.given])

    def _attempt(self, case: Case, lifted: bool | None = None) -> Verdict:
        self._lifted = lifted
        try:
            with self.host.context() if self.host.context else nullcontext():
                procedure = self._run_host_pipeline if case.in_pipeline else self.examine
                return as_told(case.earlier, self.trial(case).run(procedure))
        finally:
            self._lifted = None

    def judge(self, case: Case) -> Verdict:
        forms = [*self.setup, *self.forms]
        if self.calling and case.ir.exported and not any(form.needs_program or form.inputs for form in forms):
            verdict = self.calling.verdict(self._attempt, case, is_lifted(forms, case.ir))
        else:
            verdict = self._attempt(case)
        if case.explain and verdict.failed and len(self.passes) > 1 and not verdict.poisoned:
            verdict.explanation.guilty = self._guilty(case)
        # Lines that are followed only now and then tell no cause from another.
        return replace(verdict, coverage=frozenset()) if verdict.failed and self.samples_lines else verdict

    def is_in_host_pipeline(self) -> bool:
        """Unless the user has said what runs before it, that pipeline decides which graphs it is given."""
        return len(self.passes) == 1 and not self.has_own_setup and self.host.lowers_with(self.passes[0])

    def _run_host_pipeline(self, trial: Trial) -> None:
        with trial.capturing():
            program = EXPORT.capture(trial.case.program, trial.case.device).graph
        with trial.applying("the pipeline"), redirect_stdout(io.StringIO()), cheaper_decompositions():
            self.host.lower(program)

    def _guilty(self, case: Case) -> str:
        """The last pass of the shortest prefix that fails."""
        total = len(self.passes)
        fails = (count for count in range(1, total) if self.judge(replace(case, passes=count, explain=False)).failed)
        count = next(fails, total)
        return f"{name_of(self.forms[count - 1].fn)} (pass {count} of {total})"

    def examine(self, trial: Trial) -> None:
        """Fills in the trial's verdict, or raises `Stop`."""
        if trial.case.ir.name in self.guesses_without_programs and any(form.needs_program for form in self.forms):
            raise Stop(Status.SKIPPED, "the pass has turned out to take an ExportedProgram")
        unused = self._unused  # before the first run
        if trial.case.earlier == REUSED:
            return reuse.examine(trial, self.pipeline_for(trial.case), unused)
        variant = Variant(trial, self.pipeline_for(trial.case))
        try:
            self.runs(trial, variant.build()).run()
            self._next_stage.check(self.host, variant)
        except Stop as stop:
            if isinstance(stop.__cause__, WrongForm) and self._lifted is None:
                return self.examine(trial)
            stop.mismatch = stop.mismatch and self.exempted(trial.case, stop.mismatch, variant)
            self._record(variant, failed=stop.mismatch is not None)
            raise
        return self._record(variant)

    def spoil(self, gm: fx.GraphModule, sites: Sequence[str]) -> bool:
        """Makes its result wrong, for a positive control. `sites` names where it rewrote. False if nothing can be."""
        return spoil_values(gm, sites)

    def exempted(self, case: Case, mismatch: Mismatch, variant: Variant | None = None) -> Mismatch:
        return exempted(Failure(self.terms, +self.hints.operators, case, mismatch, variant))

    def _record(self, variant: Variant, failed: bool = False) -> None:
        verdict = variant.trial.verdict
        if variant.case.explain and (failed or verdict.mismatch):
            verdict.explanation = divergence.explain(variant)
            with suppress(Exception):  # it gave no graph, or one that holds what has no source
                verdict.explanation.produced = produced_source(variant.module)
        verdict.mismatch = verdict.mismatch and self.exempted(variant.case, verdict.mismatch, variant)
        verdict.fired, verdict.opaque = variant.fired, variant.opaque and not variant.fired
        verdict.rewritten = tuple(sorted(variant.rewritten))
        verdict.graph_size = sum(row.op.startswith("call") for row in variant.given[0].rows) if variant.given else 0
        verdict.only_swept = bool(verdict.rewritten) and all(change.only_sweeps for change in variant.changes)
        verdict.takes = tuple(form.way for form in (*variant.pipeline.setup, *variant.pipeline.forms))
        variant.coverage.record_in(verdict)

    def script(self, script: Script) -> list[str]:
        """The lines of a reproducer's test."""
        if script.case.earlier == REUSED:
            return reuse.lines(script, self.pipeline_for(script.case), self._unused)
        lines = pass_script.applying(script, self.pipeline_for(script.case).setup, self.forms)
        if script.mismatch.kind == next_stage.NAME and script.mismatch.raised:
            lines.append(next_stage.source(self.host, script.case.ir, script.spell))
        if self.host.context:
            return [f"with {script.spell(self.host.context)}():", textwrap.indent("\n".join(lines).strip(), "    ")]
        return lines


def by_position_only(program: Program) -> Program:
    return replace(program, leaves=tuple(replace(leaf, keyword=False) for leaf in program.leaves))
