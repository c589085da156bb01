"""A finding as a script that needs only torch and the pass. It runs alone and as a pytest test."""

import re
import sys
import textwrap
from pathlib import Path
from typing import Any

from fxgen.program import rendering
from fxgen.program.calls import dynamic_dims
from fxgen.program.emission import graph_source
from fxlab.capture.routes import is_symbolic, step_arguments
from fxlab.engine import harness
from fxlab.engine.context import Request
from fxlab.engine.judge_systems import training_step
from fxlab.engine.outcome import Outcome
from fxlab.engine.plan import Plan
from fxlab.engine.signatures import draw_signature
from fxlab.engine.store import SCRIPT_HEADER
from fxlab.engine.variant import recompiled
from fxlab.oracles.attribution import misattributed, take_step
from fxlab.oracles.observation import outline
from fxlab.subjects.forms import adopt
from fxlab.subjects.spelling import Speller, Unspellable
from fxlab.subjects.subject import name_of

_HELPERS: dict[str, Any] = {
    helper.__name__: helper
    for helper in (*harness.HELPERS, adopt, recompiled, outline, misattributed, take_step, training_step)
}
_IMPORTS = {
    "attrgetter(": "from operator import attrgetter",
    "operator.": "import operator",
    "copy.deepcopy": "import copy",
    "make_fx(": "from torch.fx.experimental.proxy_tensor import make_fx",
    "faulthandler.": "import faulthandler",
}


def _comment(text: str) -> str:
    """Text from a pass or an exception stays text."""
    printable = "".join(char if char.isprintable() else " " for char in text)
    return "\n".join(f"# {line}" for line in textwrap.wrap(printable, 116))


class _Writer:
    def __init__(self, plan: Plan, request: Request, outcome: Outcome) -> None:
        assert outcome.mismatch is not None
        self.plan, self.program, self.outcome, self.mismatch = plan, request.program, outcome, outcome.mismatch
        self.ir, self.device, self.speller = plan.ir_named(request.ir), plan.job.device, Speller()
        self.seed = request.seed
        self.extra: list[str] = []
        self.takes = outcome.details.get("takes") or [form.takes for form in plan.forms]

    def spell(self, value: Any) -> str:
        saved = dict(self.speller.imports), dict(self.speller.definitions)
        try:
            return self.speller.spell(value)
        except (Unspellable, RecursionError):
            self.speller.imports, self.speller.definitions = saved
            message = f"{name_of(value)} can't be imported or copied as source: put it here in place of `missing`"
            self.extra.append(f"def missing(*args, **kwargs):\n    raise NotImplementedError({message!r})\n")
            return "missing"

    def export(self) -> str:
        dims = [", ".join(f"{dim}: torch.export.Dim.AUTO" for dim in some) for some in dynamic_dims(self.program)]
        shapes = ", ".join(f'"x{index}": {{{text}}}' for index, text in enumerate(dims))
        return f"torch.export.export(net, args, kwargs{f', dynamic_shapes={{{shapes}}}' * any(dims)})"

    def capture(self) -> list[str]:
        unlift = "" if "exported" in self.takes else ".module()"
        if self.ir == "fx":
            self.extra.append(graph_source(self.program, self.device))
            return ["gm = net = emit(net)"]
        if self.ir == "aten":
            mode = "symbolic" if is_symbolic(self.program) else "real"
            line = f'gm = make_fx(net, tracing_mode="{mode}", _allow_non_fake_inputs=True)(*copy.deepcopy(inputs))'
            return [line, *self.restore()]
        if isinstance(self.ir, str):
            return [f"gm = {self.export()}{'.run_decompositions()' * (self.ir == 'core')}{unlift}"]
        assert self.ir is not None
        spelled = {"exported": self.export(), "args": "tuple(inputs)", "kwargs": "{}"}
        arguments = ", ".join(spelled.get(name, name) for name in step_arguments(self.ir))
        return [f"gm = graph_of({self.spell(self.ir)}({arguments}), lifted={not unlift})"]

    def restore(self) -> list[str]:
        return ["put_back_state(net, Net())"] * any(step.writes is not None for step in self.program.steps)

    def passes(self) -> list[str]:
        lines, holder = ["torch.manual_seed(0)"], "gm.graph_module" if "exported" in self.takes else "gm"
        for form, takes, given in zip(self.plan.forms, self.takes, self.plan.subject._passes):
            argument = {"gm": holder, "graph": f"{holder}.graph", "exported": "gm"}[takes]
            fn = f"{self.spell(given)}()" if isinstance(given, type) else self.spell(given)
            call = f"{fn}({', '.join(filter(None, [argument, form.inputs]))})"
            if self.mismatch.kind == "modified":
                lines += ["before = str(gm.graph)", f"result = {call}", "gm = adopt(gm, result)"]
                lines.append("modified = result[1] if isinstance(result, tuple) else result")
                lines.append(f"assert modified is not False or str(gm.graph) == before, {self.mismatch.message!r}")
            elif self.mismatch.check == "gm.graph.lint()":
                lines += [f"gm = adopt(gm, {call})", self.mismatch.check]
            else:
                lines.append(f"gm = recompiled(adopt(gm, {call}))")
        return lines

    def transform(self) -> list[str]:
        kind, check, passes = self.mismatch.kind, self.mismatch.check, self.passes()
        if kind == "idempotence":
            passes += [
                "once = structure_of(gm)",
                *passes,
                f"assert structure_of(gm) == once, {self.mismatch.message!r}",
            ]
        if self.ir == "dynamo":
            body = [*passes, *[check] * (kind == "health"), "return gm"]
            backend = ["def backend(gm, inputs):", *(f"    {line}" for line in body)]
            return [*backend, f"graph = compiled(net, backend, {dynamic_dims(self.program)})"]
        lines = self.capture()
        if "guards" in check:
            lines += ["shape_env = shape_env_of(gm)", "guards = len(shape_env.guards)"]
        lines += ["captured = gm"] * ("(captured)" in check) + passes
        lines += self.restore() * any(form.inputs for form in self.plan.forms)
        return [*lines, "graph = gm = gm.module()" if "exported" in self.takes else "graph = gm"]

    def calls(self, graph: str) -> list[str]:
        gradients = ", gradients=True" * (self.mismatch.kind == "gradients" or "gradient(" in self.mismatch.check)
        lines = ["eager = Net()"]
        for position, (call, role) in enumerate(self.outcome.calls):
            lines += ["", f"def call():\n    return {rendering.call_source(self.program, call, self.device)}", ""]
            if role == "breaking":
                lines.append('assert raises(eager, call), "eager should reject this input"')
                return [*lines, f"assert raises({graph}, call), {self.mismatch.message!r}"]
            lines += ["earlier = actual"] * ("earlier" in self.mismatch.check and position > 0)
            lines.append(f"expected, expected_inputs = run(eager, call, seed={call.seed + 1}{gradients})")
            lines.append(f"actual, actual_inputs = run({graph}, call, seed={call.seed + 1}{gradients})")
        return [*lines, self.mismatch.check]

    def judged_pass(self) -> list[str]:
        kind, lines = self.mismatch.kind, self.transform()
        by_keyword = self.ir in ("fx", "export", "core", "dynamo") or not any(
            leaf.keyword for leaf in self.program.leaves
        )
        if self.outcome.calls:
            return lines + self.calls("graph" if by_keyword else "by_position(graph)")
        if self.ir == "dynamo" or kind in ("crash", "hang", "memory"):
            return [*lines, f"run({'graph' if by_keyword else 'by_position(graph)'}, example, seed=1)"]
        return lines + [self.mismatch.check] * (kind != "modified")

    def propagator(self) -> list[str]:
        lines = [*self.capture(), "forget_metadata(gm)", "torch.manual_seed(0)"]
        lines += ["before = snapshot(gm, inputs)"] * (self.mismatch.kind == "state")
        lines.append(f"{self.spell(self.plan.subject._passes[0])}(gm, inputs)")
        for call, _ in self.outcome.calls:
            lines += [f"inputs, _ = {rendering.call_source(self.program, call, self.device)}", *self.restore()]
        return [*lines, self.mismatch.check]

    def tracer(self) -> list[str]:
        signature, tracer = draw_signature(self.program, self.seed), self.spell(self.plan.subject._passes[0])
        lines = ["", signature.source(), ""] if signature else []
        lines += ["with torch.no_grad():", f"    graph = {tracer}({'function' if signature else 'net'}, args, kwargs)"]
        leading = f", {signature.leading}" if signature else ""
        styles = {"by position": "by_position(graph)", "by keyword": f"by_keyword(graph{leading})"}
        graph = styles.get(self.outcome.details.get("style", ""), "graph")
        return lines + self.restore() + (self.calls(graph) if self.outcome.calls else [])

    def tracker(self) -> list[str]:
        step = f"training_step(net, (args, kwargs), frozen={self.outcome.details.get('frozen', [])})"
        style = self.outcome.details.get("style", "backward")
        lines = [f"mistakes, _ = misattributed({self.spell(self.plan.subject._passes[0])}, *{step}, {style!r})"]
        if self.mismatch.kind == "values":
            lines += [
                "eager, args, kwargs = " + step.replace("(net, (args, kwargs)", "(Net(), example()"),
                f"take_step(eager, args, kwargs, {style!r}, torch.enable_grad())",
                "same_step(net, eager)",
            ]
        return [*lines, self.mismatch.check]

    def body(self) -> str:
        limits = {
            "hang": [f"faulthandler.dump_traceback_later({self.plan.job.timeout:g}, exit=True)"],
            "memory": [f"limit_memory({self.plan.job.memory})"],
        }
        role = self.plan.subject._role
        steps = getattr(self, "judged_pass" if role in ("pass", "inserter") else role)()
        setup = ["net, (args, kwargs) = Net(), example()", "inputs = [*args, *kwargs.values()]"]
        ending = ["faulthandler.cancel_dump_traceback_later()"] * (self.mismatch.kind == "hang")
        text = "\n".join([*limits.get(self.mismatch.kind, []), *setup, *steps, *ending]).strip()
        return f"def test_reproducer():\n{textwrap.indent(text, '    ')}\n"

    def script(self) -> str:
        body = self.body()
        code = re.sub(r"'(?:[^'\\\n]|\\.)*'", "", body)
        for name, helper in _HELPERS.items():
            if re.search(rf"\b{name}\(", code):
                self.speller.define(helper)
        parts = [
            rendering.definitions(self.program, self.device),
            *self.speller.definitions.values(),
            *self.extra,
            body,
        ]
        needed = [line for word, line in _IMPORTS.items() if word in "".join([*self.extra, body])]
        imports = dict.fromkeys([*needed, *rendering.imports(self.program).splitlines(), *self.speller.imports])
        summary = _comment(f"{self.plan.subject.name}: {self.mismatch.kind}: {self.mismatch.message}")
        ending = 'if __name__ == "__main__":\n    test_reproducer()\n'
        return "\n\n".join([f"{SCRIPT_HEADER}\n#\n{summary}\n" + "\n".join(imports) + "\n", *parts, ending])


def _reference(plan: Plan, given: Any) -> str | None:
    """A name under which another process can load the subject."""
    target = given if len(plan.subject._passes) > 1 else plan.subject._passes[0]
    module = sys.modules.get(getattr(getattr(target, "func", target), "__module__", ""))
    names = [name for name, value in vars(module).items() if value is target] if module else []
    if module is None or not names or module.__name__ == "__main__":
        return None
    path = module.__file__ or ""
    installed = not path or "-packages" in path
    return f"{module.__name__ if installed else Path(path).resolve()}:{names[0]}"


def reproducer(plan: Plan, request: Request, outcome: Outcome) -> tuple[str, str | None]:
    """The script, and the subject's reference if it has one."""
    return _Writer(plan, request, outcome).script(), _reference(plan, plan.job.subjects[request.subject])
