"""A failure as a script. It runs alone and as a pytest test."""

import re
import textwrap
from collections.abc import Collection, Sequence
from typing import Any

from fxgen.toolkit import rendering
from fxlab.judge.case import Case, Role
from fxlab.judge.gpu_settings import gpu_settings
from fxlab.judge.verdict import Verdict
from fxlab.naming import name_of
from fxlab.oracles.mismatch import Symptom
from fxlab.scripts import harness
from fxlab.scripts.spelling import Setting, Speller, Unspellable

_IMPORTS = {"attrgetter(": "from operator import attrgetter", "operator.": "import operator"}
_MAIN = 'if __name__ == "__main__":\n    test_reproducer()\n'
# Otherwise a pass that exits with status 0 would make its reproducer pass, and a segfault would end pytest.
_CONTAINED = '''def test_reproducer():
    """Uses a process of its own, which the failure may end with any status, 0 included."""
    import subprocess
    import sys

    code = f"import runpy; runpy.run_path({__file__!r})['reproduce'](); print('ran to its end')"
    child = subprocess.run([sys.executable, "-X", "faulthandler", "-c", code], stdout=subprocess.PIPE)
    assert b"ran to its end" in child.stdout, f"the process ends early, with status {child.returncode}"
'''


def comment(text: str) -> str:
    """Text from a pass or an exception stays text."""
    printable = "".join(char if char.isprintable() else " " for char in text)
    return "\n".join(f"# {line}" for line in textwrap.wrap(printable, 116))


def function(signature: str, lines: Sequence[str]) -> str:
    return f"def {signature}:\n" + textwrap.indent("\n".join(lines).strip(), "    ") + "\n"


class Script:
    """The parts that every kind of subject's reproducer is made of.

    A subject gives the lines of the test, in which `net` is the program, `args` and `kwargs` are its example, and
    `inputs` is that as a flat list.
    """

    def __init__(self, case: Case, verdict: Verdict, omitted: Collection[str] = ()) -> None:
        assert verdict.mismatch is not None
        self.case, self.verdict, self.mismatch = case, verdict, verdict.mismatch
        self.speller = Speller(omitted)
        self.missing: list[str] = []  # what couldn't be spelled

    def spell(self, value: Any) -> str:
        """An expression for the value, or a stand-in that raises."""
        try:
            return self.speller.spell_or_undo(value)
        except Unspellable:
            value = value.value if isinstance(value, Setting) else value
            self.missing.append(name_of(value))
            message = f"{name_of(value)} can't be imported or copied as source: put it here in place of `missing`"
            stand_in = function("missing(*args, **kwargs)", [f"raise NotImplementedError({message!r})"])
            self.speller.definitions["missing"] = stand_in
            return "missing"

    def capture(self) -> list[str]:
        return self.case.capturing_ir.source(self.case.program, self.case.device, self.spell)

    def restore(self) -> list[str]:
        return ["put_back_state(net, Net())"] * any(step.writes is not None for step in self.case.program.steps)

    def calls(self, graph: str) -> list[str]:
        """The calls that lead to the mismatch, in eager and in `graph`."""
        mismatch, lines = self.mismatch, ["eager = Net()"]
        eager = "eager"
        if self.case.program.has_collectives:  # the program's own source defines `on_ranks`
            eager, graph = "on_ranks(eager, eager.buffers())", f"on_ranks({graph}, net.buffers())"
        groups = {group for group, _ in mismatch.places}
        options = ", gradients=True" if mismatch.training or "gradient" in groups else ""
        for position, (call, role) in enumerate(self.verdict.calls):
            inputs = rendering.call_source(self.case.program, call, self.case.device)
            lines += ["", function("call()", [f"return {inputs}"])]
            if role == Role.BREAKING and mismatch.symptom is Symptom.ACCEPTS:
                lines.append('assert raises(eager, call), "eager should reject this input"')
                return [*lines, f"assert raises({graph}, call), {mismatch.message!r}"]
            lines += ["earlier = actual"] * ("earlier" in groups and position > 0)
            lines.append(f"expected, expected_inputs = run({eager}, call, seed={call.draw_seed}{options})")
            lines.append(f"actual, actual_inputs = run({graph}, call, seed={call.draw_seed}{options})")
        return lines + ["backpropagate(actual, actual_inputs)"] * (mismatch.training and mismatch.raised is not None)

    def _tests(self, lines: Sequence[str], tries: int) -> list[str]:
        body = ["net, (args, kwargs) = Net(), example()", "inputs = [*args, *kwargs.values()]", *lines]
        if (device := self.case.device) != "cpu":
            settings = f"{self.spell(gpu_settings)}({device!r}, bitwise={'bitwise' in self.case.oracles})"
            body = [f"with {settings}:", textwrap.indent("\n".join(body), "    ")]
        if tries > 1:
            loop = ['"""The failure doesn\'t show every time."""', f"for _ in range({tries}):", "    attempt()"]
            parts, body = [function("attempt()", body)], loop
        else:
            parts = []
        exits = self.mismatch.raised is not None and self.mismatch.raised.type in ("SystemExit", "MemoryError")
        if self.mismatch.symptom is Symptom.FATAL or exits:
            return [*parts, function("reproduce()", body), _CONTAINED]
        return [*parts, function("test_reproducer()", body)]

    def text(self, heading: str, lines: Sequence[str], tries: int = 1) -> str:
        """The whole script, given the lines of its test."""
        program, tests = self.case.program, self._tests(lines, tries)
        code = re.sub(r"'(?:[^'\\\n]|\\.)*'", "", "".join(tests))
        used = [helper for helper in harness.HELPERS if re.search(rf"(?<![\w.]){helper.__name__}\(", code)]
        for helper in (*used, *self.mismatch.check.functions):
            self.speller.spell(helper)
        needed = [line for word, line in _IMPORTS.items() if word in code]
        imports = dict.fromkeys([*needed, *rendering.imports(program).splitlines(), *self.speller.imports])
        parts = [rendering.definitions(program, self.case.device), *self.speller.definitions.values(), *tests, _MAIN]
        return "\n\n".join(["\n".join([heading, *imports]) + "\n", *parts])
