"""The examples in the README and docs run, and their links lead somewhere."""

import json
import re
import sys
import textwrap
from itertools import pairwise
from pathlib import Path

import pytest
import torch

import fxgen
import fxlab
from tests.pages import HOST_PAGES, ROOT, blocks, run, run_tests_of

README, TUTORIAL = ROOT / "README.md", ROOT / "docs" / "tutorial.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in (README, TUTORIAL, *HOST_PAGES) and blocks(page, "python")],
    ids=lambda page: page.name,
)  # fmt: skip
def test_examples_run(page, effort):
    effort(1)
    run_tests_of(page)


def shown_failure(output):
    """The kind, the module and some inputs of a finding that a page shows."""
    forward = textwrap.dedent(re.search(r"^ +def forward.*?\n\n", output, re.DOTALL | re.MULTILINE)[0])
    exec(forward, scope := {"torch": torch})
    net = type("Net", (torch.nn.Module,), {"forward": scope["forward"]})()
    rng = torch.Generator().manual_seed(0)
    inputs = [
        torch.randint(2, 9, json.loads(shape), dtype=getattr(torch, dtype), generator=rng)
        for dtype, shape in re.findall(r"^ +x\d+: (\w+)(\[.*?\])", output, re.MULTILINE)
    ]
    return output.split(": ")[1], net, tuple(inputs)


def compare(my_pass, net, inputs):
    gm = torch.export.export(net, tuple(x.clone() for x in inputs)).module()
    my_pass(gm)
    gm.recompile()
    fxlab.assert_equivalent(net, gm, inputs)


def test_the_readme_s_property_holds_and_its_wrong_pass_is_caught(effort):
    example = run(blocks(README, "python"))
    example["test_symbolic_shapes_hold_at_other_sizes"]()
    effort(1)
    with pytest.raises(fxlab.Counterexample):
        example["test_drop_multiply_by_one"]()


def tutorial_passes():
    """Each version of the pass, as the source of passes.py."""
    versions = [block for block in blocks(TUTORIAL, "python") if "def fold_negation" in block]
    return ["\n".join(versions[: count + 1]) for count in range(len(versions))]


def test_each_step_of_the_tutorial_fixes_the_finding_before_it():
    passes = [run([source])["fold_negation"] for source in tutorial_passes()]
    outputs = [block for block in blocks(TUTORIAL, "text") if "Program:" in block]
    assert outputs
    for (wrong, fixed), output in zip(pairwise(passes), outputs, strict=True):
        kind, net, inputs = shown_failure(output)
        with pytest.raises(fxlab.Counterexample, match=f"^{kind}: "):
            compare(wrong, net, inputs)
        compare(fixed, net, inputs)


def test_the_tutorial_s_test_passes_in_the_end(effort, monkeypatch):
    effort(1)
    Path("passes.py").write_text(tutorial_passes()[-1])
    monkeypatch.syspath_prepend(Path.cwd())
    try:
        run([block for block in blocks(TUTORIAL, "python") if "def test_" in block])["test_fold_negation"]()
    finally:
        sys.modules.pop("passes", None)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_operator_count_is_current():
    assert f"the {len(fxgen.operators())} operators" in (ROOT / "docs" / "generator.md").read_text()
