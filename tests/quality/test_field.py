"""The page of bugs in released passes agrees with their scripts."""

import pytest

from benchmarks.field import publish
from benchmarks.field.bugs import GROUPS, Bug


def test_the_page_is_up_to_date():
    assert publish.PAGE.read_text(encoding="utf-8") == publish.page(), "run python -m benchmarks.field.publish"


def read(folder, pipeline):
    fields = f"Pass: a:b\nEffect: raises\nWhole pipeline: {pipeline}\nTracker: None found."
    (script := folder / "bug.py").write_text(f'"""The cause.\n\n{fields}\n\nThe text.\n"""')
    return Bug.read(script)


def test_a_bug_is_sorted_by_what_its_pipeline_does(tmp_path):
    answers = "Yes, on the runtime.", "Only with `fuse=True`.", "No: a later pass mends it.", "Not tried."
    assert [read(tmp_path, answer).group for answer in answers] == list(GROUPS.values())


def test_an_answer_that_says_neither_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Whole pipeline must start"):
        read(tmp_path, "Perhaps.")
