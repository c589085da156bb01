"""From JSON files to the page."""

import json
import re
import subprocess
import sys

import pytest

from fxlab.bench import results
from fxlab.bench.errors import NoBenchmarks
from fxlab.bench.results import BenchmarkRun, Label, Measurement, Timing
from fxlab.errors import UsageError
from fxlab.reporting.benchmarks import report_benchmarks


def made_up(slowdown=1, name="fxlab", started="2026-01-01T00:00"):
    def row(contender, role, size, seconds):
        label = Label("fold", contender, size, "nodes", "cpu", role, "Folding", 2 if role == "subject" else None)
        return Measurement(label, Timing(seconds, 0.99 * seconds, 1.01 * seconds, 5), 1000 * size, "a note")

    rows = [row(name, "subject", size, slowdown * size * 1e-5) for size in (100, 1000)]
    rows += [row("export", "rival", size, size**2 * 1e-6) for size in (100, 1000)]
    return BenchmarkRun(rows, started, {"torch": "2.13"}, {"broken": name})


def saved(path, run):
    path.write_text(results.dumps(run))
    return path


def test_results_survive_a_file(tmp_path):
    assert results.load(saved(tmp_path / "run.json", made_up())) == made_up()


def test_the_page_has_ratios_growth_and_plots_and_needs_no_other_file(tmp_path):
    page = report_benchmarks(saved(tmp_path / "run.json", made_up())).read_text()
    for cell in ["10.0x", "9.80 to 10.2", "met", "1.00", "2.00", "superlinear", "1.00 MB"]:
        assert f">{cell}<" in page
    links = re.findall(r'(?:src|href)="(.{5})', page)
    assert sorted(links) == ["#sect", "data:", "data:"]


def test_text_stays_text(tmp_path):
    page = report_benchmarks(saved(tmp_path / "run.json", made_up(name=r"<b>$\frac$ {{ 7*7 }}"))).read_text()
    assert "<b>" not in page
    assert r"&lt;b&gt;$\frac$ {{ 7*7 }}" in page


def test_the_newest_run_of_a_folder_is_compared_with_the_one_before(tmp_path):
    saved(tmp_path / "z.json", made_up())
    newest = saved(tmp_path / "a.json", made_up(slowdown=3, started="2026-01-02T00:00"))
    (tmp_path / "report.json").write_text('{"findings": []}')
    page = report_benchmarks(tmp_path).read_text()
    assert "2 of 4 changed by more than the noise" in page
    assert page.count(">+200%<") == page.count(">slower<") == 2
    assert "0 of 4 changed" in report_benchmarks(tmp_path, baseline=newest).read_text()


def test_any_pytest_benchmark_file_makes_a_page_without_torch(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # pytest-benchmark switches itself off under xdist
    (tmp_path / "test_other.py").write_text(
        "import pytest\n"
        "@pytest.mark.parametrize('size', [10, 1000])\n"
        "def test_sum(benchmark, size): benchmark.pedantic(sum, [range(size)], rounds=3)\n"
    )
    script = (
        "import sys, pytest\n"
        "assert pytest.main(['-q', '--benchmark-json=run.json']) == 0\n"
        "from fxlab.reporting.benchmarks import report_benchmarks\n"
        "report_benchmarks('run.json', out='page.html')\n"
        "assert 'torch' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
    assert "test_sum[1000]" in (tmp_path / "page.html").read_text()


def edited(change):
    document = json.loads(results.dumps(made_up()))
    change(document)
    return json.dumps(document)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (results.dumps(made_up())[:90], "damaged: it is not valid JSON"),
        ("[" * 100_000, "damaged: it is not valid JSON"),
        ("[1]", "not pytest-benchmark's JSON"),
        ('{"benchmarks": []}', "has no results"),
        ('{"benchmarks": [3]}', "damaged: expected an object with 'stats'"),
        (edited(lambda d: d["benchmarks"][0]["stats"].pop("q1")), "damaged: 'q1' is missing"),
        (edited(lambda d: d["benchmarks"][0]["stats"].update(median="soon")), "'median' can't be 'soon'"),
        (edited(lambda d: d["benchmarks"][0]["stats"].update(median=float("nan"))), "'median' can't be nan"),
        (edited(lambda d: d["fxlab"].update(format_version=2)), "format version 2, but this fxlab reads up to 1"),
        (edited(lambda d: d["benchmarks"][0]["extra_info"].update(fxlab={"format_version": 3})), "format version 3"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_used_gets_one_line(tmp_path, text, message):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(UsageError, match=f"run.json .*{message}") as caught:
        report_benchmarks(tmp_path / "run.json")
    assert "\n" not in str(caught.value)


def test_nothing_to_report(tmp_path):
    with pytest.raises(NoBenchmarks, match="holds no benchmark results"):
        report_benchmarks(tmp_path)
    with pytest.raises(UsageError, match="cannot read .*No such file"):
        report_benchmarks(tmp_path / "absent")


def test_a_page_that_fxlab_did_not_write_is_kept(tmp_path):
    (tmp_path / "benchmarks.html").write_text("mine")
    with pytest.raises(UsageError, match="fxlab didn't write it"):
        report_benchmarks(saved(tmp_path / "run.json", made_up()))
    assert (tmp_path / "benchmarks.html").read_text() == "mine"
