"""A seeded sample of the sweep. `make sweep` runs all of it."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def sweep(*options):
    command = [sys.executable, "-m", "tests.sweep", *options]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_a_sample_of_operators_and_modules():
    result = sweep("--entries", "12", "--samples", "1")
    assert result.returncode == 0, result.stdout + result.stderr
