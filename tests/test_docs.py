"""The examples in the README and docs run, their links lead somewhere, and so do the experiments."""

import re
import runpy
from pathlib import Path

import pytest

import fxgen

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE) for page in PAGES
}

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("page", [name for name, blocks in EXAMPLES.items() if blocks])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "example.py"
    script.write_text("\n".join(EXAMPLES[page]))
    assert runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_operator_count_is_current():
    assert f"the {len(fxgen.operators())} operators" in (ROOT / "docs" / "generator.md").read_text()


@pytest.mark.parametrize("script", sorted((ROOT / "experiments").glob("*.py")), ids=lambda path: path.stem)
def test_experiments_print_a_table(script, capsys):
    runpy.run_path(str(script))["main"](2)
    rows = capsys.readouterr().out.strip().splitlines()
    assert len(rows) >= 3
    assert all(re.search(r"\d", row) for row in rows[1:])
