"""What is published of the field sweep agrees with its rows, its labels and its scripts."""

import json

import pytest

from benchmarks.field import publish, records
from benchmarks.field.projects import PROJECTS


def test_the_pages_are_up_to_date():
    stale = [path for path, text in publish.pages().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run python -m benchmarks.field.publish"


def test_each_script_is_for_a_finding_of_the_sweep_or_else_of_another_run():
    named, others = set(), set()
    for name in PROJECTS:
        rows = (records.read(name, "sweep.json") or {"passes": []})["passes"]
        labels = records.labels_of(name)
        assert labels.keys() <= {found["id"] for row in rows for found in row["findings"]}
        named |= {label["script"] for label in labels.values() if label["class"] == "bug"}
        others |= {f"{name}/{script}" for script in records.found_by_other_runs(name)}
    assert not named & others
    assert named | others == {f"{name}/{bug.script.name}" for name in PROJECTS for bug in records.bugs_of(name)}


@pytest.mark.parametrize(
    "label", [{"class": "bug", "script": "tico/gone.py"}, {"class": "contract"}, {"class": "other", "why": "No."}]
)
def test_a_label_needs_its_grounds(label, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "PUBLISHED", tmp_path)
    (tmp_path / "tico").mkdir()
    (tmp_path / "tico/labels.json").write_text(json.dumps({"format_version": 1, "labels": {"an_id": label}}))
    with pytest.raises(ValueError, match="an_id in tico"):
        records.labels_of("tico")


def test_findings_of_one_mistake_are_one_bug():
    findings = [{"id": name} for name in ("first", "second", "by design", "new")]
    row = {"unavailable": None, "fired": True, "lines": [3, 4], "listed_apart": 0, "findings": findings}
    labels = {"first": {"class": "bug"}, "second": {"class": "bug"}, "by design": {"class": "contract"}}
    bug = records.Bug(None, "", {"Effect": "raises"}, "")
    counts = publish.counts_of([row, row | {"unavailable": "it can't be built"}], labels, [bug])
    wanted = {"passes": 2, "built": 1, "findings": 4, "bug": 2, "contract": 1, "unread": 1, "bugs": 1, "silent": 0}
    assert {name: counts[name] for name in wanted} == wanted
