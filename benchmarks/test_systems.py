"""Ours and PyTorch's side by side. The workloads and checks are in `fxlab.bench.comparisons`."""

import pytest

from fxlab.bench.comparisons import SYSTEMS


@pytest.mark.comparisons(*(comparison for system in SYSTEMS.values() for comparison in system))
def test_system(case, run_case):
    run_case(case)
