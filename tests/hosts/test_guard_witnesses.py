"""A sample of the deleted guards, each on its witness. The runner's `--witnesses` tries them all."""

import pytest

from benchmarks.mutation.released.catalogue import SETS


@pytest.mark.parametrize("guard", SETS["open"][::12], ids=lambda guard: guard.module.rpartition(".")[2])
def test_the_witness_shows_the_bug(guard):
    pytest.importorskip(guard.subject.partition(".")[0])
    assert guard.has_a_witness()
