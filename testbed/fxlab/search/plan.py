"""A check's options, resolved for one subject."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import torch
from hypothesis.strategies import SearchStrategy

from fxgen import Program
from fxgen.toolkit import Settings, generate, make_settings, narrowed, settings_of, tensor_inputs
from fxlab import extras
from fxlab.contract import Contract
from fxlab.errors import UsageError
from fxlab.findings.entries import is_about
from fxlab.findings.formats import Accepted
from fxlab.hosts.base import NO_HOST, Host, host_of
from fxlab.irs.ir import EAGER, IR
from fxlab.irs.table import as_ir
from fxlab.judge import devices
from fxlab.judge.case import Case
from fxlab.naming import name_of
from fxlab.oracles.tolerance import Tolerance
from fxlab.search.aim import Aim, aim_at, rules_named
from fxlab.search.around import Around, arounds
from fxlab.search.examples import Lazily, examples_for
from fxlab.search.fixed_programs import common_programs, everyday_programs, real_models
from fxlab.search.options import CheckOptions
from fxlab.search.seeds import usual_ir
from fxlab.subjects.calling import Calling
from fxlab.subjects.guessing import host_for, plausible_irs
from fxlab.subjects.loading import as_subject, load_object, reference_to
from fxlab.subjects.project import current_project
from fxlab.subjects.subject import Subject
from fxlab.subjects.terms import HALF, SYMBOLIC, WRITES


@dataclass
class Plan:
    options: CheckOptions
    subject: Subject
    reference: str | None  # a name under which another process can load it
    irs: tuple[IR, ...]  # they share the time
    settings: Settings
    examples: Lazily[Program]
    wrong_ir: str | None  # why it can't take the IR that was asked for
    in_a_package: bool = False  # it was found there, among others
    as_given: Sequence[Around] = ()  # the user's examples that are judged before any import
    own_programs: Sequence[Program] = ()  # the first of `examples` before any narrowing: the user's, and the seeds
    irs_are_guesses: bool = False  # nothing says which it takes, so `irs` has the plausible ones, likeliest first

    @cached_property
    def skipped(self) -> str | None:
        """Why it can't run here."""
        return self.wrong_ir or (self.subject.unavailable() if self.subject.unavailable else None)

    @property
    def ir_names(self) -> str:
        return ", ".join(dict.fromkeys(ir.name for ir in self.irs))

    @cached_property
    def aim(self) -> Aim:
        of_aten_operators = all(ir.sketch and not ir.torch_level for ir in self.irs)
        return aim_at(self.subject, self.settings.rules, of_aten_operators)

    @cached_property
    def rules_behind(self) -> Callable[[str], tuple[str, ...]]:
        return cache(lambda operator: rules_named({operator: 1}, self.settings.rules))

    @property
    def steered(self) -> bool:
        """Variations could break whatever a strategy's own map or filter ensures."""
        return self.options.programs is None or settings_of(self.options.programs) is not None

    @cached_property
    def given_programs(self) -> Sequence[tuple[str, Program]]:
        """Those to try early on, each with its name if it is a real model."""
        examples = self.examples.mapped(lambda example: ("", example))
        if self.options.around is not None:
            return examples
        models = real_models() if self.options.real_models else {}
        # Every pass of a package gets these, so that one slow capture serves them all.
        shared = common_programs(self._narrowest, self.options.seed) if self.in_a_package and self.irs[0].cache else []
        named = [(name, narrowed(program, self.settings)) for name, program in models.items()]
        return examples + Lazily.of([*named, *(("", program) for program in shared)])

    @cached_property
    def accepted(self) -> list[Accepted]:
        who = self.subject.identity, self.subject.name, self.reference
        # One that has no program is met again when the user's own example is judged.
        entries = [entry for entry in self.options.accepted if entry.replay.get("program", True) is not None]
        return [entry for entry in entries if is_about(entry, *who) and self.ir_named(entry.ir)]

    @property
    def replay_options(self) -> dict[str, Any]:
        """What `fxlab replay` needs to make this plan again."""
        options, contract = self.options, self.subject.contract
        ir = options.ir if options.ir is None or isinstance(options.ir, str) else reference_to(options.ir) or "custom"
        after = [given if isinstance(given, str) else reference_to(given) for given in options.after or ()]
        return {
            "identity": self.subject.identity,
            "subject": self.reference, "ir": ir, "allow": contract.allow, "also": contract.also,
            "after": None if options.after is None else after, "tolerance": str(contract.tolerance or Tolerance()),
            "finite": self.settings.finite, "role": self.subject.role,
        }  # fmt: skip

    @cached_property
    def _static_settings(self) -> Settings:
        return _without(self._usual_settings, "symbolic", "data_dependent")

    @cached_property
    def _usual_settings(self) -> Settings:
        """Without what lies beyond the host's usual programs, unless the user's example has it."""
        beyond, settings = self.subject.terms.beyond, self.settings
        if self.options.around is not None and not all(map(self._narrowest.allows, self.own_programs)):
            return settings
        return self._narrowest if beyond else settings

    @cached_property
    def _narrowest(self) -> Settings:
        beyond = self.subject.terms.beyond
        dtypes = tuple(dtype for dtype in self.settings.dtypes if dtype not in beyond)
        flags = [flag for feature, flag in ((WRITES, "mutation"), (SYMBOLIC, "symbolic")) if feature in beyond]
        return _without(replace(self.settings, dtypes=dtypes), *flags)

    @cached_property
    def _has_static_programs(self) -> bool:
        """The user may have left only operators that need data-dependent ones before them."""
        try:
            return bool(self._static_settings.draws and generate(self._static_settings, 0, ()))
        except ValueError:
            return False

    def settings_for(self, ir: IR) -> Settings:
        return self._usual_settings if ir.symbolic else self._static_settings

    def sketch_of(self, ir: IR) -> IR | None:
        """The IR's sketch, if the subject can be shown one."""
        return ir.sketch if ir.sketch and self.subject.takes_sketches and self._has_static_programs else None

    def ir_named(self, name: str) -> IR | None:
        return next((each for ir in self.irs for each in (ir, ir.sketch) if each and each.name == name), None)

    def case(self, program: Program, ir: IR, seed: int = 0) -> Case:
        """A sketch is held to the contract of the IR that it stands for."""
        real = next((real for real in self.irs if real.sketch is ir), ir)
        oracles = self.subject.oracles_on(real)
        finite, tolerance = self.settings.finite, self.subject.contract.tolerance or Tolerance()
        program = self.subject.prepare(tensor_inputs(program) if ir.screens else program)
        return Case(program, ir, self.options.device, oracles, seed, finite=finite, tolerance=tolerance)

    def strict_case(self, program: Program, ir: IR | None = None) -> Case:
        """For a graph that the user has given to the pass. Only the values of its inputs keep to the domain."""
        case = self.case(replace(program, finite=program.finite or self.settings.finite), ir or self.irs[0])
        return replace(case, strict=True)


def _irs(subject: Subject, own: Sequence[Any], asked: Any, host: Host) -> tuple[list[IR], bool]:
    """With whether they are guesses."""
    if not subject.takes_graphs:
        return [EAGER], False
    if declared := own if asked is None else [asked]:
        return list(map(as_ir, declared)), False
    if usual := subject.usual_irs(host):
        return list(map(as_ir, usual)), host.is_general and len(usual) > 1
    return list(map(as_ir, plausible_irs(subject.passes))), True


def _settings(subject: Subject, options: CheckOptions) -> Settings:
    """What a strategy's settings leave as it is by default, they leave to the host."""
    programs, beyond = options.programs, subject.terms.beyond
    if programs is not None and not isinstance(programs, SearchStrategy):
        raise UsageError(f"programs takes a strategy such as fxgen.programs(); got {type(programs).__name__}")
    settings = (programs is not None and settings_of(programs)) or make_settings(max_ops=20)
    chosen = None if settings.dtypes == Settings.dtypes else settings.dtypes
    of_strategy = Contract(finite=settings.finite or None, contiguous=settings.contiguous or None, dtypes=chosen)
    domain = subject.contract.over(of_strategy).over(subject.defaults)
    if not (dtypes := settings.dtypes if domain.dtypes is None else domain.dtypes) or set(dtypes) - {*Settings.dtypes}:
        raise UsageError(f"dtypes takes some of {', '.join(Settings.dtypes)}; got {', '.join(dtypes) or 'none'}")
    device, finite, contiguous = torch.device(options.device).type, bool(domain.finite), bool(domain.contiguous)
    dtypes += (HALF,) * (HALF in beyond)
    settings = replace(settings, device=device, finite=finite, contiguous=contiguous, dtypes=dtypes)
    settings = _without(settings, "mutation") if domain.functional and WRITES not in beyond else settings
    return _without(settings, "data_dependent", *["symbolic"] * (SYMBOLIC not in beyond)) if domain.static else settings


def _without(settings: Settings, *features: str) -> Settings:
    rules = {name: rule for name, rule in settings.rules.items() if set(features).isdisjoint(rule.needs)}
    return replace(settings, rules=rules, **dict.fromkeys(features, False))  # type: ignore[arg-type]


def _loaded(given: Any) -> Any:
    return load_object(given) if isinstance(given, str) and ":" in given else given


def make_plan(given: Any, options: CheckOptions, host: Host | None = None) -> Plan:
    """`given` is a pass, a list of passes, a Subject or a name. Raises UsageError before any work is done."""
    devices.require(options.device)
    subject = as_subject(given).in_role(options.role)
    if is_a_users_pass := not subject.is_built_in:
        project, subject = current_project(), copy.copy(subject)
        subject.contract = subject.contract.over(project.contract(subject))
    own = options.over(subject.contract).irs
    if options.ir is None and not own and subject.role == "pass":
        options = replace(options, ir=usual_ir(subject))
    asked = _loaded(options.ir)
    declared = own if asked is None else [asked]
    if is_a_users_pass and subject.role in ("pass", "inserter"):
        host = host or host_for(subject.passes, declared, project.host())
    host = host or host_of([], declared)
    plain_irs, are_guesses = _irs(subject, own, asked, host)
    for ir in plain_irs:
        if ir.extra:
            extras.require(ir.extra, f"the IR {ir.name}")
    after = options.after and tuple(map(_loaded, options.after))
    subject = subject.for_one_check(host, plain_irs[0], Contract(after=after).over(options))
    irs = tuple(map(subject.adapted, plain_irs))
    plain = [each for ir in irs if are_guesses and not ir.exported for each in (ir, ir.sketch) if each]
    subject.guesses_without_programs = {each.name for each in plain}
    if subject.role == "pass" and (host.is_general or (host is NO_HOST and are_guesses)):
        subject.calling = Calling(everyday_programs())
    if options.programs is None and subject.contract.programs is not None:
        options = replace(options, programs=subject.contract.programs)
    needs_programs = any(form.declared and form.needs_program for form in (*subject.setup, *subject.forms))
    if needs_programs and not all(ir.exported for ir in irs):
        raise UsageError(f"{subject.name} takes an ExportedProgram, so its IR must be export or core")
    settings = _settings(subject, options)
    around = arounds(options.around, settings)
    as_given = [each for each in around if each.example and subject.forms]
    if lost := next((each for each in around if each.program is None and not subject.forms), None):
        raise UsageError(f"{lost.label}: {lost.trouble}")
    subject.examples = [each.example for each in as_given if each.example]
    examples, own_programs, settings = examples_for(subject, options, settings, around)
    wrong_ir = None
    if own and asked is not None and asked not in own:
        wrong_ir = f"it takes {', '.join(map(name_of, own))} graphs, not {name_of(asked)}"
    reference = (
        given if isinstance(given, str) else reference_to(subject.passes[0] if len(subject.passes) == 1 else given)
    )
    return Plan(
        options, subject, reference, irs, settings, examples, wrong_ir, False, as_given, own_programs, are_guesses
    )
