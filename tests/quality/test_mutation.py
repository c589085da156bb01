"""The mutation benchmark's own parts."""

import json

from benchmarks.mutation import run
from benchmarks.mutation.mutants import mutants_in
from benchmarks.mutation.searching import first_failure

MODULE = """
def clamp(n, limit):
    if n > limit and limit != 0:
        return limit
    return n + 1
"""


def test_each_kind_of_change_is_made_in_memory_and_undone(tmp_path, monkeypatch):
    (tmp_path / "clamping.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    from clamping import clamp

    results = {}
    for mutant in mutants_in(["clamping"]):
        with mutant.applied():
            results[mutant.change] = clamp(3, 3), clamp(4, 3), clamp(4, 0)
    assert (clamp(3, 3), clamp(4, 3), clamp(4, 0)) == (4, 3, 5)
    assert results["`n > limit` to `n >= limit`"] == (3, 3, 5)
    assert results["`n > limit` to `n <= limit`"] == (3, 5, 5)
    assert results["`limit != 0` to `nothing`"] == (4, 3, 0)
    assert results["`n + 1` to `n + 2`"] == (5, 3, 6)


def test_a_mutant_may_lose_the_last_use_of_its_closure(tmp_path, monkeypatch):
    (tmp_path / "deriving.py").write_text("class Row(list):\n    def __init__(self):\n        super().__init__([1])\n")
    monkeypatch.syspath_prepend(tmp_path)
    from deriving import Row

    (mutant,) = mutants_in(["deriving"])
    with mutant.applied():
        assert Row() == []
    assert Row() == [1]


def test_a_mutant_of_pytorchs_propagator_is_caught_and_the_original_is_not():
    mutants = mutants_in(["torch.fx.passes.shape_prop"])
    mutant = next(each for each in mutants if each.change == "`found_tensor` to `False`")
    with mutant.applied():
        assert first_failure(["torch-shapes-fake"], 0, 5)[0]["caught"] == "metadata"
    assert first_failure(["torch-shapes-fake"], 0, 1)[0]["caught"] is None


def test_no_mutant_is_set_aside_for_two_reasons():
    names = [name for names in json.loads(run.SET_ASIDE.read_text()).values() for name in names]
    assert len(names) == len(set(names))
