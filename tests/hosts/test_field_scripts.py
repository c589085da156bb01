"""A sample of the published bugs. `python -m benchmarks.field.confirm` runs them all."""

from dataclasses import replace

import pytest

pytest.importorskip("tico")

from benchmarks.field.bugs import bugs_of
from benchmarks.field.confirm import shows


@pytest.mark.parametrize("bug", bugs_of("tico")[:2], ids=lambda bug: bug.script.stem)
def test_a_script_shows_its_bug(bug):
    assert shows(bug)


@pytest.mark.parametrize(
    "text", ["", "try:\n    import absent\nexcept ImportError as error:\n    raise AssertionError from error"]
)
def test_one_that_passes_or_is_broken_does_not(text, tmp_path):
    (script := tmp_path / "bug.py").write_text(text)
    assert not shows(replace(bugs_of("tico")[0], script=script))
