"""Findings and reached lines against time, as step plots for the page's SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, count

from fxlab.findings.records import Moment, Result
from fxlab.reporting.terminal import clock

WIDTH, HEIGHT = 340, 110  # inside the axes
_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)
_MOST_TICKS = 5


@dataclass
class Plot:
    title: str
    path: str
    across: dict[int, str]  # each tick's position and label
    up: dict[int, str]


@dataclass
class TimelineChart:
    plots: list[Plot]
    caption: str


def _combined(results: Sequence[Result]) -> list[Moment]:
    """The history of the subjects' sums."""
    changes = sorted(
        (now.seconds, now.findings - last.findings, now.reached - last.reached)
        for result in results
        for last, now in zip([Moment(0.0, 0, 0), *result.history], result.history)
    )
    times, findings, reached = zip(*changes)
    return list(map(Moment, times, accumulate(findings), accumulate(reached)))


def _time_ticks(end: float) -> dict[int, str]:
    step = next((step for step in _TIME_STEPS if end / step <= _MOST_TICKS), int(end // _MOST_TICKS))
    return {round(WIDTH * time / end): clock(time) for time in range(0, int(end) + 1, step)}


def _count_ticks(top: int) -> dict[int, str]:
    step = next(step for power in count() for digit in (1, 2, 5) if top <= 3 * (step := digit * 10**power))
    values = [*(value for value in range(0, top, step) if top - value > step / 2), top]
    return {round(HEIGHT * (1 - value / top)): f"{value:,}" for value in values}


def _plot(title: str, points: Sequence[tuple[float, int]], end: float, top: int) -> Plot:
    top = max(top, 1, *(value for _, value in points))
    # One step for each pixel, however many changes fall in it.
    steps = {round(WIDTH * time / end): round(HEIGHT * (1 - value / top)) for time, value in points}
    path = f"M0 {HEIGHT}{''.join(f'H{x}V{y}' for x, y in steps.items())}H{WIDTH}"
    return Plot(title, path, _time_ticks(end), _count_ticks(top))


def timeline(results: Sequence[Result], elapsed: float) -> TimelineChart | None:
    """None if nothing was found or reached, or if the report is from before histories were kept."""
    if not any(result.history for result in results):
        return None
    history = _combined(results)
    last, end = history[-1].seconds, max(elapsed, history[-1].seconds, 0.01)
    plots = [_plot("New findings", [(moment.seconds, moment.findings) for moment in history], end, 0)]
    if lines := sum(result.lines for result in results):
        reached = [(moment.seconds, moment.reached) for moment in history]
        plots.append(_plot(f"Lines reached, of {lines:,}", reached, end, lines))
    outlook = "so a longer run may show more" if last > end / 2 else "and the second half of the run added nothing"
    return TimelineChart(plots, f"The last new finding or line came at {clock(last)} of {clock(end)}, {outlook}.")
