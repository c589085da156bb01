"""The benchmark of released passes with a guard deleted."""

import pytest
import typer

from benchmarks.mutation.guards import guards_in
from benchmarks.mutation.released import run
from benchmarks.mutation.released.catalogue import SETS
from benchmarks.rows import Rows

MODULE = """
def rewritten(nodes):
    done = []
    for rank, users, dtype in nodes:
        if rank != 2 or not users == 1:
            continue
        if dtype == "float":
            done.append((rank, users, dtype))
    return done
"""


def test_each_deleted_guard_lets_one_more_node_through(tmp_path, monkeypatch):
    (tmp_path / "guarded.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    from guarded import rewritten

    nodes, let_through = [(3, 1, "float"), (2, 2, "float"), (2, 1, "int")], {}
    for mutant in guards_in(["guarded"]):
        with mutant.applied():
            (let_through[mutant.change],) = rewritten(nodes)
    changes = ["`rank != 2` to `False`", "`users == 1` to `True`", "`dtype == 'float'` to `True`"]
    assert let_through == dict(zip(changes, nodes))
    assert rewritten(nodes) == []


def test_the_labels_are_distinct_and_hide_what_is_set_aside():
    assert len({guard.label for guard in SETS["all"]}) == len(SETS["all"])
    assert not any("`" in guard.label for guard in SETS["set-aside"])


def test_a_mutant_of_an_inductor_pass_has_a_witness_and_is_caught():
    guard = next(each for each in SETS["open"] if "sink_cat_after_pointwise" in each.name)
    assert guard.has_a_witness()
    assert run.measure(guard, 0, 20, ())["caught"]


def test_rows_are_kept_for_a_run_with_the_same_settings_only(tmp_path):
    Rows(out := tmp_path / "rows.json", "checks", seed=1).add({"name": "a", "side": "twin"})
    rows = Rows(out, "checks", seed=1)
    assert rows.has(name="a") and not rows.has(name="a", side="faulty")
    with pytest.raises(typer.BadParameter, match="has seed 1, not 2"):
        Rows(out, "checks", seed=2)
