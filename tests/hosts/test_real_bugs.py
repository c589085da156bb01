"""The benchmark of real bugs: each witness shows its bug without fxlab, and the runner counts only that bug."""

import ast
import inspect
import json
import re
import traceback
from dataclasses import replace

import pytest
import torch
import typer

from benchmarks.real_bugs import run
from benchmarks.real_bugs.bug import RAISES, WRONG, Bug
from benchmarks.real_bugs.calls import calls_of
from benchmarks.real_bugs.catalogue import SEEN_BEFORE, SETS, label_of, names_to_hold_out
from benchmarks.real_bugs.measuring import measure

pytestmark = pytest.mark.filterwarnings("ignore")


def _failure(witness, make):
    torch.manual_seed(0)
    try:
        witness.check(*make())
    except Exception as error:
        return error
    return None


def _problem_with(bug, witness):
    if _failure(witness, witness.right):
        return "the pass fails on the witness's right program too"
    if (error := _failure(witness, witness.wrong)) is None:
        return "the witness no longer shows the bug"
    text = "".join(traceback.format_exception(error))
    if not re.search(bug.raises or r"AssertionError: (Tensor-likes are not|The values for attribute)", text):
        return "the witness fails in another way than is recorded"
    wrong, right = calls_of(*witness.wrong()), calls_of(*witness.right())
    if not (wrong.has(bug.operators) and bug.trigger(wrong)):
        return "the operators or the trigger don't hold for the wrong program"
    if bug.trigger(right) and not bug.by_values:
        return "the trigger holds for the right program"
    imports = [
        node
        for node in ast.walk(ast.parse(inspect.getsource(witness)))
        if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    if any(re.search("fxlab|fxgen|benchmarks", ast.unparse(node)) for node in imports):
        return "the witness doesn't stand alone"
    return None


@pytest.mark.parametrize("bug", SETS["all"], ids=label_of)
def test_a_witness_shows_its_bug(bug):
    try:
        witness = bug.witness()
    except ImportError as error:
        pytest.skip(str(error))
    # With no traceback, which would show a held-out bug.
    if problem := _problem_with(bug, witness):
        pytest.fail(problem, pytrace=False)


def test_the_split_follows_its_rule():
    follows = names_to_hold_out(SETS["all"]) == {bug.name for bug in SETS["held-out"]}
    assert follows
    assert len(SETS["held-out"]) == len(SETS["all"]) // 3
    assert set(SEEN_BEFORE) <= {bug.name for bug in SETS["tuning"]}


def test_calls_are_the_same_for_every_spelling():
    class Net(torch.nn.Module):
        def forward(self, x):
            return (x @ x).add_(x, alpha=2), torch.add(torch.mm(x, x), other=x)

    calls = calls_of(Net(), (torch.ones(2, 2),))
    assert [add["alpha"] for _, add in calls.pairs("mm", "add", "self")] == [2, 1]
    assert calls.has(["matmul", "sub|add"]) and not calls.has(["mm", "sub"])


def two_bugs(gm):
    for node in gm.graph.nodes:
        if node.target is torch.tanh:
            node.target = torch.sigmoid
        if node.target is torch.cos:
            raise ValueError("no cosine")


@pytest.fixture
def planted(monkeypatch):
    monkeypatch.setattr(Bug, "witness", lambda bug: type("Witness", (), {"PASS": two_bugs}))
    return lambda operator: Bug(lambda calls: calls.has([operator]), "none", (operator,), ir="fx")


@pytest.mark.parametrize(("operator", "kinds"), [("tanh", WRONG), ("cos", RAISES)])
def test_the_search_goes_on_to_the_bug_that_is_asked_for(planted, operator, kinds):
    row = measure(replace(planted(operator), kinds=kinds), seed=0, budget=40)
    assert row["reached"] and row["fired"] and row["caught"]
    assert operator in row["details"]["finding"]["source"]


def test_a_finding_of_another_kind_is_no_catch(planted):
    bug, calls = planted("tanh"), calls_of(torch.nn.Tanh(), (torch.ones(2),))
    assert bug.explains("values", "", calls)
    assert not replace(bug, kinds=RAISES).explains("values", "", calls)
    assert not replace(bug, raises="size 0").explains("values", "another message", calls)
    assert not planted("cos").explains("values", "", calls)


def test_output_names_no_held_out_bug(monkeypatch, tmp_path, capsys):
    outcome = {"reached": True, "fired": True, "caught": False, "seconds": 60, "error": None, "details": "secret"}
    monkeypatch.setattr(run, "_outcome", lambda bug, seed, budget: outcome | {"caught": seed > 0, "seconds": seed})
    run.main("held-out", out=(out := tmp_path / "rows.jsonl"))
    printed = capsys.readouterr().out
    leaks = any(word in printed + out.read_text() for word in ("secret", *(bug.name for bug in SETS["held-out"])))
    assert not leaks
    assert "of 30 checks of 10 bugs, 30 reached, 30 fired, 20 caught; median 2.0 s" in printed
    assert {json.loads(line)["format_version"] for line in out.read_text().splitlines()} == {1}


def test_a_missing_package_is_a_skip(monkeypatch):
    monkeypatch.setattr(Bug, "witness", lambda bug: __import__("no_such_host"))
    row = run.row_of(SETS["tuning"][0], 0, 60, reveal=False)
    assert "skipped: No module named 'no_such_host'" in run.line_of(row)
    assert run.summary_of([row]) == ["tuning: 1 bugs skipped"]


def test_parts_share_out_the_bugs():
    parts = [bug for part in ("1/3", "2/3", "3/3") for bug in run.chosen("tuning", [], part)]
    assert sorted(map(label_of, parts)) == sorted(map(label_of, SETS["tuning"]))
    for only, part in ((["nothing"], "1/1"), ([], "0/2"), ([], "2")):
        with pytest.raises(typer.BadParameter):
            run.chosen("tuning", only, part)
