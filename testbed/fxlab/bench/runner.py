"""Runs comparisons without pytest, for `fxlab bench`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fxlab.bench import analysis, measure
from fxlab.bench.cases import Benchmark
from fxlab.bench.errors import Unavailable, one_line
from fxlab.bench.results import BenchmarkRun, Measurement, Timing

_SLOWEST_ROUND = 10.0  # seconds; a case runs about eight times that, memory tracing included


@contextmanager
def _noting_trouble(case: Benchmark, run: BenchmarkRun) -> Iterator[None]:
    try:
        yield
    except Unavailable as reason:
        run.skipped[case.label.name] = one_line(reason)
    except (Exception, SystemExit) as error:
        run.failed[case.label.name] = one_line(error)


def _refuse_if_hopeless(case: Benchmark, earlier: Sequence[Measurement]) -> None:
    """A quadratic pass would take an hour at the largest size, and the smaller ones have already shown it."""
    label = case.label
    points = [
        (analysis.size(row), row.timing.median)
        for row in earlier
        if analysis.size(row) and (row.label.comparison, row.label.contender) == (label.comparison, label.contender)
    ]
    if isinstance(label.point, int) and (power := analysis.exponent(points[-2:])) is not None:
        size, seconds = points[-1]
        expected = seconds * (label.point / size) ** max(power, 1)
        if expected > _SLOWEST_ROUND:
            raise Unavailable(f"a round would take about {expected:,.0f} s, going by the smaller sizes")


def run_group(cases: Sequence[Benchmark], run: BenchmarkRun) -> None:
    """Measure cases that stand side by side. They take turns, so that a slow spell of the machine hits them alike."""
    prepares, rehearsals = {}, {}
    for case in cases:
        with _noting_trouble(case, run):
            _refuse_if_hopeless(case, run.measurements)
            prepares[case] = case.set_up()
    with measure.steady():
        for case, prepare in prepares.items():
            with _noting_trouble(case, run):
                rehearsals[case] = measure.rehearse(case, prepare)
        samples: dict[Benchmark, list[float]] = {case: [] for case in rehearsals}
        for turn in range(max((rehearsal.rounds for rehearsal in rehearsals.values()), default=0)):
            for case, rehearsal in rehearsals.items():
                if turn < rehearsal.rounds and case.label.name not in run.failed:
                    with _noting_trouble(case, run):
                        trial = measure.ready(prepares[case], case.point.device)
                        samples[case].append(measure.seconds(trial, case.point.device))
    run.measurements += [
        Measurement(case.label, Timing.of(samples[case]), rehearsal.peak_bytes, rehearsal.note)
        for case, rehearsal in rehearsals.items()
        if len(samples[case]) == rehearsal.rounds
    ]
