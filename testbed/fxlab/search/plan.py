"""A check's options, resolved for one subject."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import torch
from hypothesis.strategies import SearchStrategy

from fxgen import Program
from fxgen.toolkit import Settings, generate, make_settings, narrowed, settings_of
from fxlab import extras
from fxlab.contract import Contract
from fxlab.errors import UsageError
from fxlab.findings.entries import is_about
from fxlab.findings.formats import Accepted
from fxlab.hosts.base import Host, host_of
from fxlab.irs.ir import EAGER, IR
from fxlab.irs.staging import Stage
from fxlab.irs.table import as_ir
from fxlab.judge import devices
from fxlab.judge.case import Case
from fxlab.naming import name_of
from fxlab.oracles.tolerance import Tolerance
from fxlab.search.aim import Aim, aim_at, rules_named
from fxlab.search.around import Around, arounds
from fxlab.search.examples import Lazily, examples_for
from fxlab.search.fixed_programs import common_programs, real_models
from fxlab.search.options import CheckOptions
from fxlab.search.seeds import usual_ir
from fxlab.subjects.loading import as_subject, load_object, reference_to
from fxlab.subjects.subject import Subject

_ON_SYMBOLIC_SIZES = ("sym_size", "sym_numel", "sym_constrain_range", "sym_constrain_range_for_size", "_assert_scalar")


@dataclass
class Plan:
    options: CheckOptions
    subject: Subject
    reference: str | None  # a name under which another process can load it
    irs: tuple[IR, ...]  # programs take these in turn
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
        of_aten_operators = all(ir.sketch and not (isinstance(ir, Stage) and ir.torch_level) for ir in self.irs)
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
        shared = common_programs(self.settings, self.options.seed) if self.in_a_package and self.irs[0].cache else []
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
        return _without(self.settings, "symbolic", "data_dependent")

    @cached_property
    def _has_static_programs(self) -> bool:
        """The user may have left only operators that need data-dependent ones before them."""
        try:
            return bool(self._static_settings.draws and generate(self._static_settings, 0, ()))
        except ValueError:
            return False

    def settings_for(self, ir: IR) -> Settings:
        return self.settings if ir.symbolic else self._static_settings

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
        program = self.subject.prepare(program)
        return Case(program, ir, self.options.device, oracles, seed, finite=finite, tolerance=tolerance)

    def strict_case(self, program: Program, ir: IR | None = None) -> Case:
        """For a graph that the user has given to the pass. Only the values of its inputs keep to the domain."""
        case = self.case(replace(program, finite=program.finite or self.settings.finite), ir or self.irs[0])
        return replace(case, strict=True)


def _irs(subject: Subject, own: Sequence[Any], asked: Any, host: Host) -> tuple[IR, ...]:
    if not subject.takes_graphs:
        return (EAGER,)
    if asked is not None:
        return (subject.adapted(as_ir(asked)),)
    irs = [subject.adapted(as_ir(ir)) for ir in own or subject.usual_irs(host)]
    return (*irs, *[ir for ir in irs if not ir.is_slow] * 2)


def _domain(subject: Subject, given: Settings) -> Contract:
    """What a strategy's settings leave as it is by default, they leave to the host.

    The host's is widened to the operators and dtypes that the pass's code names. It could never fire otherwise.
    """
    dtypes = None if given.dtypes == Settings.dtypes else given.dtypes
    of_strategy = Contract(finite=given.finite or None, contiguous=given.contiguous or None, dtypes=dtypes)
    of_host, hints = subject.defaults, subject.hints
    if any(hints.operators[name] for name in _ON_SYMBOLIC_SIZES):
        of_host = replace(of_host, static=None)
    if of_host.dtypes and "bool" in hints.dtypes:
        of_host = replace(of_host, dtypes=(*of_host.dtypes, "bool"))
    return subject.contract.over(of_strategy).over(of_host)


def _settings(subject: Subject, options: CheckOptions) -> Settings:
    programs = options.programs
    if programs is not None and not isinstance(programs, SearchStrategy):
        raise UsageError(f"programs takes a strategy such as fxgen.programs(); got {type(programs).__name__}")
    settings = (programs is not None and settings_of(programs)) or make_settings(max_ops=20)
    domain = _domain(subject, settings)
    if not (dtypes := settings.dtypes if domain.dtypes is None else domain.dtypes) or set(dtypes) - {*Settings.dtypes}:
        raise UsageError(f"dtypes takes some of {', '.join(Settings.dtypes)}; got {', '.join(dtypes) or 'none'}")
    device, finite, contiguous = torch.device(options.device).type, bool(domain.finite), bool(domain.contiguous)
    settings = replace(settings, device=device, finite=finite, contiguous=contiguous, dtypes=dtypes)
    settings = _without(settings, "mutation") if subject.contract.functional else settings
    return _without(settings, "symbolic", "data_dependent") if domain.static else settings


def _without(settings: Settings, *features: str) -> Settings:
    rules = {name: rule for name, rule in settings.rules.items() if set(features).isdisjoint(rule.needs)}
    return replace(settings, rules=rules, **dict.fromkeys(features, False))  # type: ignore[arg-type]


def _loaded(given: Any) -> Any:
    return load_object(given) if isinstance(given, str) and ":" in given else given


def make_plan(given: Any, options: CheckOptions) -> Plan:
    """`given` is a pass, a list of passes, a Subject or a name. Raises UsageError before any work is done."""
    devices.require(options.device)
    subject = as_subject(given).in_role(options.role)
    own = options.over(subject.contract).irs
    if options.ir is None and not own and subject.role == "pass":
        options = replace(options, ir=usual_ir(subject))
    asked = _loaded(options.ir)
    host = host_of(subject.passes, own if asked is None else [asked])
    irs = _irs(subject, own, asked, host)
    for ir in irs:
        if ir.extra:
            extras.require(ir.extra, f"the IR {ir.name}")
    after = options.after and tuple(map(_loaded, options.after))
    subject = subject.for_one_check(host, irs[0], replace(options, after=after))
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
    return Plan(options, subject, reference, irs, settings, examples, wrong_ir, False, as_given, own_programs)
