"""A job resolved for one subject: how to call it, and where to look."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import torch
from hypothesis.strategies import SearchStrategy

from fxgen import Program
from fxgen.edit.importing import import_module
from fxgen.grow.generation import Focus, generate
from fxgen.grow.settings import Rule, Settings
from fxgen.strategies import make_settings, settings_of
from fxlab.capture.routes import IR
from fxlab.capture.sketch import SKETCHED_IRS, sketcher
from fxlab.engine import devices
from fxlab.engine.job import Job
from fxlab.errors import UsageError
from fxlab.oracles.names import select
from fxlab.subjects import hints
from fxlab.subjects.forms import Form, form_of
from fxlab.subjects.loading import as_subject, load_object
from fxlab.subjects.names import check_ir
from fxlab.subjects.subject import Subject, name_of

_SLOW_IRS = ("core", "dynamo")
SKETCH = "sketch of "  # before an IR's name, in a request
_SYMBOLIC_WORDS = {"SymInt", "sym_size", "statically_known_true", "shape_env", "hint", "free_symbols", "sym_numel"}
_STRUCTURAL_IDIOMS = {"repeat": 4.0, "draws": 2.5, "weights_only": 2.0, "dead_code": 2.0}
_UNRELATED_IDIOMS = dict.fromkeys(("shared_layer", "shared_weight", "draws", "sizes"), 0.35)  # they ignore the focus
# In a graph of ATen operators, Python's own act only on scalars.
_SCALAR_RULES = dict.fromkeys(("lt", "le", "gt", "ge", "eq", "ne", "and_", "or_"), "check")
_SCALAR_RULES |= dict.fromkeys(("add", "sub", "mul", "floordiv", "truediv", "mod", "neg", "pow"), "size_arithmetic")
_CHECK_WORDS = {"_assert_scalar", "_check", "_assert", "item", "_local_scalar_dense", "sym_constrain_range_for_size"}


def rules_named(operators: Mapping[str, float], rules: Mapping[str, Rule]) -> tuple[str, ...]:
    """The rules that make these operators, each repeated by how much it matters."""
    weights: dict[str, float] = {}
    for operator, weight in operators.items():
        folded = operator.lower().lstrip("_")
        exact = [name for name in rules if name.partition("#")[0].lower() == folded]
        related = [name for name, rule in rules.items() if name not in exact and {operator, folded} & set(rule.aka)]
        shares = [(name, 1.0) for name in exact] + [
            (name, (0.5 if exact else 1) / len(related) ** 0.5) for name in related
        ]
        for name, share in shares:
            weights[name] = max(weights.get(name, 0), weight * share)
    top = max(weights.values(), default=1)
    return tuple(name for name in sorted(weights) for _ in range(round(20 * (weights[name] / top) ** 1.5)))


def ir_name(ir: IR | None) -> str:
    return "eager" if ir is None else name_of(ir)


@dataclass
class Plan:
    job: Job
    subject: Subject
    irs: tuple[IR | None, ...]  # programs take these in turn
    settings: Settings
    first_programs: tuple[Program, ...]  # the user's example
    skipped: str | None  # why it can't run here

    @property
    def oracles(self) -> frozenset[str]:
        return select(self.job.allow + self.subject._allow, self.job.also + self.subject._also)

    @cached_property
    def forms(self) -> list[Form]:
        return [form_of(fn) for fn in self.subject._passes] if self.subject._role in ("pass", "inserter") else []

    @cached_property
    def hints(self) -> hints.Hints:
        return hints.scan([] if self.subject._builtin else [form.fn for form in self.forms])

    @property
    def lifted(self) -> bool:
        """Whether a pass takes an ExportedProgram. Not cached: a call can correct a form."""
        return any(form.takes == "exported" for form in self.forms)

    @property
    def minds_checks(self) -> bool:
        return self.subject._role == "inserter" or bool(self.hints.words & _CHECK_WORDS)

    @property
    def steered(self) -> bool:
        """Variations could break whatever a strategy's own map or filter ensures."""
        return self.job.programs is None or settings_of(self.job.programs) is not None

    def sketches(self, ir: str) -> bool:
        """Whether the subject can be shown sketches of this IR."""
        users_pass = self.subject._role == "pass" and not self.subject._builtin
        named = ir in SKETCHED_IRS and ir in self.irs
        return users_pass and named and self._has_static_programs

    @cached_property
    def static_settings(self) -> Settings:
        rules = {name: rule for name, rule in self.settings.rules.items() if "data_dependent" not in rule.needs}
        return replace(self.settings, rules=rules, symbolic=False, data_dependent=False)

    @cached_property
    def _has_static_programs(self) -> bool:
        """The user may have left only operators that need data-dependent ones before them."""
        try:
            return bool(self.static_settings.draws and generate(self.static_settings, 0, ()))
        except ValueError:
            return False

    @cached_property
    def rules_behind(self) -> Callable[[str], tuple[str, ...]]:
        return cache(lambda operator: rules_named({operator: 1}, self.settings.rules))

    @cached_property
    def named(self) -> dict[str, float]:
        """The operators in the pass's code and in the user's example, by how much they seem to matter."""
        imported = {name.partition("#")[0]: 1.0 for name in self.settings.rules if "#" in name}
        on_scalars = all(ir in SKETCHED_IRS for ir in self.irs)
        named = Counter(self.hints.operators)
        for name, weight in self.hints.python_operators.items():
            named |= Counter({_SCALAR_RULES.get(name, name) if on_scalars else name: weight})
        return dict(named) | imported

    @cached_property
    def structural(self) -> bool:
        """A pass whose own code names no operator probably goes by a graph's structure and effects."""
        return not any(weight > 0.9 and self.rules_behind(name) for name, weight in self.named.items())

    @cached_property
    def focus(self) -> Focus:
        if self.subject._builtin:
            return self.subject._focus or Focus(symbolic=0.3)
        numbers = [number for number in self.hints.numbers.values() if abs(number) <= 1000][:8]
        symbolic = 0.3 if self.hints.words & _SYMBOLIC_WORDS else 0.15
        # Data-dependent programs capture slowly, so a pass that shows no interest in them gets fewer.
        idioms = {"data": 2 if self.minds_checks else 0.7}
        idioms |= _STRUCTURAL_IDIOMS if self.structural else _UNRELATED_IDIOMS
        focus = Focus(rules_named(self.named, self.settings.rules), idioms, tuple(numbers), symbolic)
        return replace(focus, strength=0.45, swaps=0.2) if self.structural else focus

    @property
    def watched(self) -> frozenset[str]:
        """The rules whose every situation the search tries to cover. Empty stands for all."""
        return frozenset() if self.structural else self.focus.main_ops

    def ir_named(self, name: str) -> IR | None:
        if name.startswith(SKETCH):
            return sketcher(name.removeprefix(SKETCH), self.lifted)
        return next((ir for ir in self.irs if ir_name(ir) == name), self.irs[0])

    def prepare(self, program: Program) -> Program:
        """A pass that is given example inputs gets them as a flat list, so its graph must take them by position."""
        if self.subject._role != "propagator" and not any(form.inputs for form in self.forms):
            return program
        return replace(program, leaves=tuple(replace(leaf, keyword=False) for leaf in program.leaves))


def _irs(job: Job, subject: Subject) -> tuple[IR | None, ...]:
    if subject._role in ("tracer", "tracker"):
        return (None,)
    if job.ir is not None:
        return (check_ir(load_object(job.ir) if isinstance(job.ir, str) and ":" in job.ir else job.ir),)
    own = subject._irs or ("export",)
    return (*own, *[ir for ir in own if ir not in _SLOW_IRS] * 2)


def _settings(job: Job, subject: Subject) -> Settings:
    if job.programs is not None and not isinstance(job.programs, SearchStrategy):
        raise UsageError(f"programs takes a strategy such as fxgen.programs(); got {type(job.programs).__name__}")
    given = None if job.programs is None else settings_of(job.programs)
    settings = given or make_settings(max_ops=20)
    if subject._functional:
        rules = {name: rule for name, rule in settings.rules.items() if "mutation" not in rule.needs}
        settings = replace(settings, rules=rules, mutation=False)
    return settings


def _around(given: Any, settings: Settings) -> tuple[Program, Settings]:
    given = load_object(given) if isinstance(given, str) else given
    given = given() if callable(given) and not isinstance(given, torch.nn.Module) else given
    if not (isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], torch.nn.Module)):
        raise UsageError(f"around takes (module, args), or a function that returns them; got {type(given).__name__}")
    module, args = given
    try:
        return import_module(module, tuple(args) if isinstance(args, tuple | list) else (args,), settings)
    except ValueError as error:
        raise UsageError(f"around: {error}") from error


def _plan(job: Job, given: Any) -> Plan:
    subject = as_subject(given)
    irs, settings, first = _irs(job, subject), _settings(job, subject), []
    skipped = subject._unavailable() if subject._unavailable else None
    if subject._irs and irs[0] not in subject._irs:
        skipped = f"it takes {', '.join(map(ir_name, subject._irs))} graphs, not {ir_name(irs[0])}"
        if len(job.subjects) == 1:
            raise UsageError(f"{subject.name}: {skipped}")
    if job.around is not None:
        program, settings = _around(job.around, settings)
        first.append(program)
    plan = Plan(job, subject, irs, settings, tuple(first), skipped)
    if any(form.declared and form.takes == "exported" for form in plan.forms) and set(irs) & {"fx", "aten", "dynamo"}:
        raise UsageError(f"{subject.name} takes an ExportedProgram, so its IR must be export or core")
    return plan


_latest: dict[str, list[Plan]] = {}


def _distinct_names(plans: Iterable[Plan]) -> None:
    seen: set[str] = set()
    for plan in plans:
        if plan.subject.name in seen:
            raise UsageError(f"two subjects are called {plan.subject.name}; name one with fxlab.Subject(name=...)")
        seen.add(plan.subject.name)


def plans(job: Job) -> list[Plan]:
    """One plan a subject, made once in each process. Raises UsageError before any work is done."""
    if job.token not in _latest:
        devices.require(job.device)
        made = [_plan(job, subject) for subject in job.subjects]
        _distinct_names(made)
        _latest.clear()
        _latest[job.token] = made
    return _latest[job.token]
