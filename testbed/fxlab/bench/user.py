"""The comparisons that `fxlab bench` makes of a subject."""

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch.export import ExportedProgram

from fxlab.bench import graphs, workloads
from fxlab.bench.cases import REAL_MODELS, Comparison, Contender, Point, Prepare, Trial, built
from fxlab.bench.comparisons import SYSTEMS
from fxlab.bench.errors import BenchmarkError, Unavailable, one_line
from fxlab.errors import UsageError
from fxlab.judge import forms
from fxlab.subjects.subject import Subject

_REHEARSAL_NODES = 20


@dataclass(frozen=True)
class _Captured:
    workload: workloads.Workload
    graph: graphs.Graph
    inputs: Sequence[Any]


def _copy(value: Any) -> Any:
    # Copying an exported graph sets off a deprecation inside torch that nobody else can act on.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return copy.deepcopy(value)


def _runnable(graph: Any) -> Callable[..., Any]:
    return forms.unlifted(forms.recompiled(graph))


def _effect(before: graphs.Graph, after: Any) -> str:
    if not isinstance(after, graphs.Graph):
        return f"{len(before.graph.nodes):,} nodes"
    if str(before.graph) == str(after.graph):
        return f"{len(before.graph.nodes):,} nodes, unchanged"
    return f"{len(before.graph.nodes):,} nodes became {len(after.graph.nodes):,}"


class _Bench:
    """One subject on one IR."""

    def __init__(self, subject: Subject, ir: Any) -> None:
        self.subject, self.ir = subject, ir
        self.forms = [forms.form_of(fn) for fn in subject.passes]

    def capture(self, point: Point) -> _Captured:
        if reason := self.subject.unavailable and self.subject.unavailable():
            raise Unavailable(reason)
        workload = built(workloads.blocks, point)
        try:
            graph, inputs = graphs.capture(workload, self.ir)
        except Exception as error:
            raise Unavailable(f"capture failed, through no fault of the pass: {one_line(error)}") from error
        if isinstance(graph, ExportedProgram) and all(form.takes != "exported" for form in self.forms):
            graph = graph.module()  # type: ignore[assignment]
        return _Captured(workload, graph, inputs)

    def apply(self, graph: Any, inputs: Sequence[Any]) -> Any:
        try:
            for form in self.forms:
                graph, _ = forms.apply(form, graph, inputs)
        except self.subject.contract.refusals as refusal:
            raise Unavailable(f"the pass refused: {one_line(refusal)}") from refusal
        return graph

    def learn_forms(self) -> None:
        """A first call settles what an unannotated pass takes, and refuses a wrong call before any real work."""
        try:
            captured = self.capture(Point(_REHEARSAL_NODES))
        except Unavailable as reason:
            raise BenchmarkError(f"can't benchmark {self.subject.name}: {reason}") from reason
        try:
            self.cost(captured)().run()
        except forms.WrongForm:
            self.learn_forms()
        except UsageError:
            raise
        except (Exception, SystemExit):
            return  # it will happen again in a case, which reports it

    def check(self, captured: _Captured, output: Any) -> None:
        if "values" not in self.subject.contract.allow:
            captured.workload.check(output)

    def cost(self, captured: _Captured) -> Prepare:
        def check(result: Any) -> str:
            self.check(captured, _runnable(result)(*captured.inputs))
            return _effect(captured.graph, result)

        def prepare() -> Trial:
            graph, inputs = _copy(captured.graph), _copy(list(captured.inputs))
            return Trial(lambda: self.apply(graph, inputs), check)

        return prepare

    def _calling(self, graph: Any, captured: _Captured) -> Prepare:
        function = _runnable(graph)
        return lambda: Trial(lambda: function(*captured.inputs), lambda output: self.check(captured, output))

    def run_after(self, captured: _Captured) -> Prepare:
        return self._calling(self.cost(captured)().run(), captured)

    def run_before(self, captured: _Captured) -> Prepare:
        return self._calling(_copy(captured.graph), captured)


def comparisons(subject: Subject, ir: Any = None) -> tuple[Comparison, ...]:
    """What the subject costs, and what it does to the graph's run time."""
    name = subject.name
    if subject.system:
        return SYSTEMS[subject.system]
    bench = _Bench(subject, ir or next(iter(subject.contract.irs), "export"))
    bench.learn_forms()
    on = f" on the {bench.ir} IR" if isinstance(bench.ir, str) else ""
    after = Contender("after the pass", "subject", bench.run_after)
    before = Contender("untouched graph", "reference", bench.run_before)
    return (
        Comparison(
            name,
            f"What {name} costs{on}",
            bench.capture,
            (Contender(name, "subject", bench.cost),),
            sizes=(100, 300, 1_000, 10_000),
            models=REAL_MODELS,
        ),
        Comparison(
            f"{name}-run",
            f"Running a graph after {name}",
            bench.capture,
            (after, before),
            sizes=(1_000,),
            models=REAL_MODELS,
            memory=False,
        ),
    )
