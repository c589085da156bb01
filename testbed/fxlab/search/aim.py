"""Where to look for a subject's bugs."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fxgen.toolkit import Focus, Rule
from fxlab.subjects.hints import Hints
from fxlab.subjects.subject import Subject
from fxlab.subjects.terms import bare_name

_SYMBOLIC_WORDS = {"SymInt", "sym_size", "statically_known_true", "shape_env", "hint", "free_symbols", "sym_numel"}
_STRUCTURAL_IDIOMS = {"repeat": 4.0, "draws": 2.5, "weights_only": 2.0, "dead_code": 2.0}
_UNRELATED_IDIOMS = dict.fromkeys(("shared_layer", "shared_weight", "draws", "sizes"), 0.35)  # they ignore the focus
# In a graph of ATen operators, Python's own act only on scalars.
_SCALAR_RULES = dict.fromkeys(("lt", "le", "gt", "ge", "eq", "ne", "and_", "or_"), "check")
_SCALAR_RULES |= dict.fromkeys(("add", "sub", "mul", "floordiv", "truediv", "mod", "neg", "pow"), "size_arithmetic")
_FOLDS = re.compile(r"const\w*?(fold|prop)|fold\w*?const|run_folding", re.IGNORECASE)
_CHECK_WORDS = {"_assert_scalar", "_check", "_assert", "item", "_local_scalar_dense", "sym_constrain_range_for_size"}


def rules_named(operators: Mapping[str, float], rules: Mapping[str, Rule]) -> tuple[str, ...]:
    """The rules that make these operators, each repeated by how much it matters."""
    weights: dict[str, float] = {}
    by_operator, by_alias = defaultdict(list), defaultdict(list)
    for name, rule in rules.items():
        by_operator[rule.operator.lower()].append(name)
        for alias in rule.aka:
            by_alias[alias].append(name)
    for operator, weight in operators.items():
        # A functional graph has a copy in place of each view.
        folded = operator.lower().lstrip("_")
        folded = folded if folded in rules or folded.startswith("to_") else folded.removesuffix("_copy")
        exact = by_operator[folded]
        related = {*by_alias[operator], *by_alias[folded]} - {*exact}
        shares = [(name, 1.0) for name in exact] + [
            (name, (0.5 if exact else 1) / len(related) ** 0.5) for name in related
        ]
        for name, share in shares:
            weights[name] = max(weights.get(name, 0), weight * share)
    top = max(weights.values(), default=1)
    return tuple(name for name in sorted(weights) for _ in range(round(20 * (weights[name] / top) ** 1.5)))


@dataclass(frozen=True)
class Aim:
    focus: Focus
    fresh: float  # the share of programs that are no variation of an earlier one, once the subject has fired
    minds_checks: bool
    structural: bool = False  # it names no operator, so it probably goes by a graph's structure and effects
    named: Mapping[str, float] = field(default_factory=dict)  # operators, by how much they seem to matter
    own_files: frozenset[str] = frozenset()  # the pass's, without those of a framework that it is built on
    main_file: str = ""

    @property
    def watched(self) -> frozenset[str]:
        """The rules whose every situation the search tries to cover. Empty stands for all."""
        return self.focus.main_ops if self.named and not self.structural else frozenset()


def _named(hints: Hints, rules: Mapping[str, Rule], of_aten_operators: bool) -> dict[str, float]:
    """The operators in the pass's code and in the user's example."""
    named = Counter(hints.operators)
    for name, weight in hints.python_operators.items():
        named |= Counter({_SCALAR_RULES.get(name, name) if of_aten_operators else name: weight})
    return dict(named) | {rule.operator: 1.0 for name, rule in rules.items() if rule.operator != name}


def aim_at(subject: Subject, rules: Mapping[str, Rule], of_aten_operators: bool) -> Aim:
    hints = subject.watched if subject.code else subject.hints
    minds_checks = subject.role == "inserter" or bool(hints.words & _CHECK_WORDS)
    main_file = next((fn.__code__.co_filename for fn in hints.functions if fn.__code__.co_filename in hints.files), "")
    files: dict[str, Any] = {"own_files": frozenset(hints.files), "main_file": main_file}
    named = _named(hints, rules, of_aten_operators)
    structural = not any(weight > 0.9 and rules_named({name: 1}, rules) for name, weight in named.items())
    numbers = [number for number in hints.numbers.values() if abs(number) <= 1000][:8]
    if leaning := subject.leaning:
        ops = rules_named(named, rules)
        focus = replace(leaning, ops=ops + leaning.ops * (1 + len(ops) // 10), scalars=tuple(numbers))
        return Aim(focus, 0.8 if structural else 0.6, minds_checks, **files)
    if any(_FOLDS.search(fn.__qualname__) for fn in hints.functions if fn.__code__.co_filename in hints.files):
        # It fires on most programs, and the operators that it names are the exceptions.
        focus = Focus(rules_named(named, rules), {"weights_only": 14, "draws": 2.5, "state": 2}, (0, 1), 0.2, 0.2)
        return Aim(replace(focus, openings=("weights_only",) * 3 + ("",)), 0.8, minds_checks, True, named, **files)
    # Data-dependent programs capture slowly, so a pass that shows no interest in them gets fewer.
    idioms = {"data": 2 if minds_checks else 0.7} | (_STRUCTURAL_IDIOMS if structural else _UNRELATED_IDIOMS)
    # A pass that names no operator is most likely to meet those that its backend takes.
    taken = dict.fromkeys(map(bare_name, subject.host.operators() or ()), 1.0) if structural else {}
    focus = Focus(
        rules_named(taken | named, rules), idioms, tuple(numbers), 0.3 if hints.words & _SYMBOLIC_WORDS else 0.15
    )
    if structural:
        return Aim(replace(focus, strength=0.45, swaps=0.2), 0.35, minds_checks, structural, named, **files)
    return Aim(focus, 0.22, minds_checks, structural, named, **files)
