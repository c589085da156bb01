"""What the page draws must come through batches, several jobs and a resumed run."""

from fxlab.findings import formats, listing
from tests.cli.running import FX, mine


def test_the_page_of_a_resumed_run(folder, fxlab):
    assert fxlab("check", *mine("add_to_sub"), *FX, "--jobs", 2, "--budget", 3).status == 1
    first = formats.read(folder / "out/report.json")
    assert fxlab("check", "--resume", "--out", "out", "--jobs", 1, "--budget", first.run.elapsed + 0.1).status == 1
    (result,) = formats.read(folder / "out/report.json").subjects

    assert result.history[: len(first.subjects[0].history)] == first.subjects[0].history
    assert (result.history[-1].findings, result.history[-1].reached) == (len(result.findings), result.reached)
    marks = {line.text.strip(): line.reached for _, lines in listing.marked_source(result) for line in lines}
    assert marks["node.target = operator.sub"] is True and marks["def add_to_sub(gm):"] is None
    assert "def idle(gm):" not in marks
    finding = next(found for found in result.findings if found.kind == "values")
    assert [node.target for node in finding.before.nodes if node.changed] == ["add"]
    assert [node.target for node in finding.after.nodes if node.changed and node.diverges] == ["sub"]

    html = (folder / "out/index.html").read_text()
    assert all(mark in html for mark in ('class="graph"', '<rect class="ring"', 'class="plot"', "<ins>"))
