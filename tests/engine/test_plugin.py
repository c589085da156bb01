"""The pytest plugin, and what importing fxlab costs."""

import re
import subprocess
import sys

import pytest
from hypothesis import settings

from fxlab import api
from tests.cli.running import run_pytest


def run_fresh_pytest(folder, source, *options):
    (folder / "test_it.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def test_an_unrelated_suite_imports_no_torch(tmp_path):
    source = (
        "import sys\ndef test_it():\n    assert 'fxlab.pytest_plugin' in sys.modules and 'torch' not in sys.modules\n"
    )
    assert "1 passed" in run_fresh_pytest(tmp_path, source)


@pytest.mark.parametrize(("profile", "examples"), [("fxlab-ci", 100), ("fxlab-nightly", 2000)])
def test_a_profile_can_be_chosen(tmp_path, profile, examples):
    source = f"from hypothesis import settings\ndef test_it():\n    assert settings().max_examples == {examples}\n"
    assert "1 passed" in run_fresh_pytest(tmp_path, source, "--hypothesis-profile", profile)


def test_the_profile_sets_the_effort_and_firing_is_reported(tmp_path):
    source = "import fxgen, fxlab\ndef mark(gm):\n    gm.graph.output_node().meta['seen'] = object()\n"
    source += "def test_it():\n    fxlab.check_pass(mark, fxgen.programs(1, 1, ops=['neg', 'abs']), ir='fx')\n"
    (tmp_path / "test_it.py").write_text(source)
    _, said = run_pytest(tmp_path, "--hypothesis-profile", "fxlab-quick")
    tried, sketched = map(int, re.search(r"mark: (\d+) programs \(and (\d+) sketches\), fired on \1,", said).groups())
    assert 960 <= tried + sketched / 2 <= 961


def test_the_five_systems_load_without_the_testbed():
    script = (
        "import sys, fxlab; assert 'torch' not in sys.modules\n"
        "from fxlab.passes import *; from fxlab.tracing import *\n"
        "assert not {'fxgen', 'hypothesis', 'typer', 'pebble', 'fxlab.judge'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_profile_that_hypothesis_loads_on_a_ci_machine_keeps_the_time_limit():
    before = settings.get_current_profile_name()
    try:
        settings.load_profile("ci")
        assert api._effort(None, 1)[1] == 60
        settings.load_profile("fxlab-ci")
        assert api._effort(None, 1)[1] == float("inf")
    finally:
        settings.load_profile(before)
