"""A seeded sample of the benchmark of missed errors."""

from benchmarks.missed_errors import run


def test_the_oracle_refutes_clear_corruptions():
    row = run.measure("generated", 40, seed=0)
    assert sum(row["clear"].values()) == 40 and not row["missed"]


def test_an_oracle_that_accepts_everything_misses_them_all(monkeypatch):
    monkeypatch.setattr(run.fxlab, "assert_equivalent", lambda *args, **options: None)
    assert len(run.measure("generated", 5, seed=0)["missed"]) == 5
