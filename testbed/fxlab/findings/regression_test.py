"""A finding as a test of about ten lines. It is given only if it has been seen to fail."""

import inspect
import re
import signal
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fxgen.toolkit import rendering
from fxlab._child import streamed
from fxlab.errors import Counterexample
from fxlab.findings.reproducer import Reproducer
from fxlab.irs.ir import dims_of
from fxlab.irs.table import IRS
from fxlab.judge.case import Case, Role
from fxlab.judge.verdict import Verdict
from fxlab.oracles.mismatch import Mismatch, Symptom
from fxlab.oracles.tolerance import Tolerance
from fxlab.scripts.spelling import Speller, Unspellable
from fxlab.subjects.subject import Subject, by_position_only

_PATIENCE = 60  # seconds
_ONLY_EVAL = "    def __init__(self):\n        super().__init__()\n        self.eval()\n\n"


class _Names:
    """Spells passes as a maintainer would: by an import, and never as a copy, which no fix would reach."""

    def __init__(self, script: Reproducer) -> None:
        self.script, self.imports = script, list[str]()
        self.local: dict[str, Any] = {}  # those that have no module to be imported from

    def spell(self, given: Any) -> str:
        speller = Speller(self.script.omitted, by_constructor=True)
        with suppress(Unspellable):
            spelled = speller.spell_or_undo(given)
            if (
                not speller.definitions
                and speller.kept.keys() <= self.script.kept
                and "import runpy" not in speller.imports
            ):
                self.imports += [line for line in speller.imports if not line.startswith(("sys.path", "import sys"))]
                return spelled
        name = given.__name__ if inspect.isroutine(given) and given.__name__.isidentifier() else "my_pass"
        self.local[name := name + "_" * (self.local.get(name, given) is not given)] = given
        return name

    def of(self, passes: tuple[Any, ...]) -> str:
        return self.spell(passes[0]) if len(passes) == 1 else f"[{', '.join(map(self.spell, passes))}]"


def _options(subject: Subject, case: Case, stored: dict[str, Any], names: _Names) -> Iterator[str]:
    yield f'ir="{case.ir.name}"'
    if any(dims := dims_of(case.program) or ()):
        yield f"dynamic={list(map(list, dims))}"
    yield from (f"{key}={list(stored[key])}" for key in ("allow", "also") if stored[key])
    if subject.has_own_setup and subject.contract.after:
        yield f"after={names.of(subject.contract.after)}"
    if case.tolerance not in (Tolerance(), subject.defaults.tolerance):
        yield f'tolerance="{case.tolerance}"'


def _text(subject: Subject, case: Case, verdict: Verdict, stored: dict[str, Any], names: _Names) -> str:
    program, last = by_position_only(case.program), (case.example, *verdict.calls)[-1]
    call = case.example.call if last.role is Role.SIZES else last.call
    net = rendering.classes(program, "cpu").replace(_ONLY_EVAL, "")
    given = f"{names.of(subject.passes)}, Net(){'.eval()' * ('__init__' not in net and 'self.' in net)}, args"
    body = f"    args = {rendering.call_source(program, call, 'cpu').removesuffix(', {}')}\n"
    body += f"    check_example({', '.join([given, *_options(subject, case, stored, names)])})\n"
    helpers = [
        "check_example",
        *(name for name in ("layer", "tensor") if re.search(rf"(?<![\w.]){name}\(", net + body)),
    ]
    libraries = [line for line in rendering.imports(program).splitlines() if "F." in net or not line.endswith(" F")]
    imports = [*libraries, f"from fxlab.regression import {', '.join(helpers)}", *names.imports]
    imports += [f"# Import or build {name} here." for name in names.local]
    assert verdict.mismatch is not None
    title = re.sub(r"\W+", "_", f"{subject.name}_{verdict.mismatch.kind}", flags=re.ASCII).strip("_")
    return "\n".join(dict.fromkeys(imports)) + f"\n\n\n{net}\n\ndef test_{title}():\n{body}"


def _fails(text: str, namespace: dict[str, Any], mismatch: Mismatch) -> Iterator[bool]:
    signal.alarm(_PATIENCE)
    exec(text, namespace)
    try:
        next(value for name, value in reversed(namespace.items()) if name.startswith("test_"))()
    except Counterexample as error:
        # One wrong result goes by several kinds. A pass that raises otherwise may only lack a setting.
        raises = str(error).startswith("exception: ")
        yield mismatch.message in str(error) if mismatch.kind == "exception" else not raises


def regression_test(subject: Subject, case: Case, verdict: Verdict, stored: dict[str, Any], script: Reproducer) -> str:
    """Empty if there is none. `stored` has the check's options. It holds no setting that `script` lacks."""
    mismatch = verdict.mismatch
    assert mismatch is not None
    is_plain = case.device == "cpu" and case.ir.name in IRS and bool(subject.forms) and not subject.is_built_in
    if not is_plain or mismatch.needs or mismatch.symptom is Symptom.FATAL:
        return ""
    with suppress(Exception):  # the finding has its reproducer
        text = _text(subject, case, verdict, stored, names := _Names(script))
        # In a fork, since the pass may run only in a sandbox.
        return text * any(list(streamed(lambda: _fails(text, names.local, mismatch))))
    return ""
