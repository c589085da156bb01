"""The arithmetic, on made-up times."""

import pytest

from fxlab.bench import analysis
from fxlab.bench.results import BenchmarkRun, Label, Measurement, Timing


def row(contender, role, median, *, at=100, spread=0.01, rounds=9, target=None, peak=None):
    timing = Timing(median, median * (1 - spread), median * (1 + spread), rounds)
    return Measurement(Label("fold", contender, at, "nodes", "cpu", role, target=target), timing, peak)


def test_quartiles():
    assert Timing.of([5, 1, 4, 2, 3]) == Timing(3, 2, 4, 5)
    assert Timing.of([7]) == Timing(7, 7, 7, 1)


def test_the_target_is_set_against_the_fastest_rival_only():
    rows = [row("a", "subject", 1, target=2), row("b", "rival", 6), row("c", "rival", 3), row("d", "reference", 0.5)]
    found = {ratio.other.label.contender: (ratio.value, ratio.target) for ratio in analysis.ratios(rows)}
    assert found == {"b": (6, None), "c": (3, 2), "d": (0.5, None)}


@pytest.mark.parametrize(
    ("theirs", "rounds", "verdict"), [(3, 9, "met"), (2.1, 9, "within noise"), (1.5, 9, "missed"), (3, 1, "")]
)
def test_a_verdict_needs_the_whole_spread(theirs, rounds, verdict):
    (ratio,) = analysis.ratios([row("a", "subject", 1, spread=0.1, target=2), row("b", "rival", theirs, rounds=rounds)])
    assert ratio.verdict == verdict


@pytest.mark.parametrize(("ours", "expected"), [(11, 10), (9.9, float("inf"))])
def test_a_control_is_subtracted(ours, expected):
    (ratio,) = analysis.ratios([row("a", "subject", ours), row("b", "rival", 20), row("none", "control", 10)])
    assert ratio.value == expected


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_the_growth_exponent(power):
    rows = [row("a", "subject", 1e-6 * size**power, at=size, peak=8 * size) for size in (1000, 10, 100)]
    (growth,) = analysis.growths([*rows, row("a", "subject", 5, at="gpt2")])
    assert (growth.time, growth.last_step, growth.memory) == pytest.approx((power, power, 1))
    assert growth.superlinear == (power > 1)


def test_one_size_has_no_exponent():
    assert analysis.exponent([(10, 1.0), (10, 2.0), (100, None)]) is None


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        ({"median": 1.05}, "within noise"),
        ({"median": 1.5}, "slower"),
        ({"median": 0.5}, "faster"),
        ({"median": 1.5, "spread": 0.4}, "within noise"),
        ({"median": 9, "rounds": 1}, "too few rounds"),
    ],
)
def test_only_a_change_beyond_the_noise_is_flagged(after, verdict):
    before = BenchmarkRun([row("a", "subject", 1), row("gone", "subject", 1)])
    difference = analysis.difference(before, BenchmarkRun([row("a", "subject", **after), row("new", "subject", 1)]))
    assert [change.verdict for change in difference.changes] == [verdict]
    assert (difference.added, difference.removed) == (["fold, 100 nodes, cpu: new"], ["fold, 100 nodes, cpu: gone"])


@pytest.mark.parametrize(("torch_version", "verdict"), [("2.13", "within noise"), ("2.14", "slower")])
def test_scatter_in_code_that_did_not_change_is_noise(torch_version, verdict):
    def run(ours, theirs, version):
        rivals = [row("b", "rival", median, at=size + 1) for size, median in enumerate(theirs)]
        return BenchmarkRun([row("a", "subject", ours), *rivals], environment={"torch": version})

    difference = analysis.difference(run(1, [1] * 5, "2.13"), run(1.3, [0.7, 0.8, 1, 1.2, 1.4], torch_version))
    assert difference.changes[0].verdict == verdict
