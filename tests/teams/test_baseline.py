"""A baseline in a shared repository. The files in release_9f75054 are that release's own: never rewrite them."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import fxlab as lab
from fxgen.program import storage
from fxlab.findings import baseline, formats
from fxlab.search.seeds import seeds_of, store_folder
from fxlab.subjects.loading import as_subject
from tests.cli.running import FX, stored_report
from tests.engine.support import only

RELEASED = Path(__file__).with_name("release_9f75054")
OLD_FINDING = RELEASED / "out/findings/fuse_values_d88062dc.json"
QUICK = (*FX, "--jobs", 1, "--budget")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / baseline.NAME


def findings(count):
    old = formats.read(OLD_FINDING)
    return [replace(old, id=f"fuse_{number}") for number in range(count)]


def edit(file, **fields):
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


def test_accepts_at_once_keep_every_entry_and_what_a_user_wrote(here):
    shutil.copy(RELEASED / "fxlab-baseline.json", here.parent)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda finding: baseline.accept([finding], here), findings(8)))
    assert len(baseline.accepted_findings()) == 8 + 3
    edit(entry := here / "fuse_0.json", reason="ticket 12", owner="the backend team")
    baseline.accept(findings(2), here)
    assert (json.loads(entry.read_text())["owner"], baseline.accepted_findings()[0].reason) == (
        "the backend team",
        "ticket 12",
    )
    assert len(entry.read_text().splitlines()) <= 16


@pytest.mark.parametrize("start", ["nothing", "version 1"])
def test_two_branches_that_accept_merge(here, start):
    def git(*arguments):
        subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b.c", *arguments], check=True)

    def commit():
        git("add", "-A")
        git("commit", "-q", "--allow-empty", "-m", "a change")

    git("init", "-q", "-b", "base")
    if start == "version 1":
        shutil.copy(RELEASED / "fxlab-baseline.json", here.parent)
    commit()
    for finding in findings(2):
        git("switch", "-q", "-c", finding.id, "base")
        baseline.accept([finding], here, "slow to fix")
        commit()
    git("merge", "-q", "--no-edit", "fuse_0")
    assert len(baseline.accepted_findings()) == 2 + 3 * (start == "version 1")


def test_version_1_moves_into_the_folder_whole(here):
    old = json.loads((RELEASED / "fxlab-baseline.json").read_text())
    old["findings"][0] |= {"reason": "ticket 12", "owner": "me"}
    (file := here.with_suffix(".json")).write_text(json.dumps(old))
    before = baseline.accepted_findings()
    baseline.accept([], file)
    assert not file.exists() and baseline.accepted_findings(file) == before and before[0].reason == "ticket 12"
    assert json.loads((here / f"{before[0].id}.json").read_text())["owner"] == "me"
    for entry, was in zip(before, old["findings"], strict=True):
        assert storage.load(entry.replay["program"]) == storage.load(was["replay"]["program"])


def test_mistakes_are_named(here, monkeypatch):
    baseline.accept(findings(1), here)
    with pytest.raises(lab.UsageError, match="no baseline fxlab-basline. Did you mean fxlab-baseline"):
        baseline.accepted_findings("fxlab-basline")
    with pytest.raises(lab.UsageError, match="there is no folder cii"):
        baseline.accept(findings(1), Path("cii/accepted"))
    text = (entry := here / "fuse_0.json").read_text()
    entry.write_text(text, "utf-8-sig", newline="\r\n")
    assert len(baseline.accepted_findings()) == 1
    entry.write_text(text.replace('"fx"', '"exprot"'))
    with pytest.raises(lab.UsageError, match="fuse_0.json has the unknown IR 'exprot'. Did you mean export"):
        baseline.accepted_findings()
    entry.write_text(text.replace(' "reason"', '<<<<<<< HEAD\n "reason"'))
    with pytest.raises(lab.UsageError, match="conflict markers, from line 5"):
        baseline.accepted_findings()
    monkeypatch.setenv("FXLAB_BASELINE", "absent")
    with pytest.warns(UserWarning, match="there is no baseline absent"):
        assert baseline.accepted_findings() == ()


def rewriting(condition):
    """Turns an add into a sub where the condition holds, and otherwise rewrites it rightly."""

    def lower(gm):
        for node in gm.graph.find_nodes(op="call_function", target=torch.add):
            wrong = condition(node)
            node.target = [torch.ops.aten.add, torch.sub][wrong]

    return lab.Subject(lower, name="lower")


def has_alpha(node):
    return "alpha" in node.kwargs


def adds_a_number(node):
    return not isinstance(node.args[1], torch.fx.Node)


def follows_an_add(node):
    return getattr(node.args[0], "name", "").startswith("add")


def result_of(subject, seed=0):
    programs = only("add", dtypes=[torch.float32], max_ops=3)
    try:
        return lab.check_pass(subject, programs, ir="fx", seed=seed, min_fired=0)
    except lab.Counterexample as error:
        return error.result


@pytest.mark.parametrize(("narrow", "other"), [(has_alpha, adds_a_number), (follows_an_add, lambda _: True)])
def test_an_entry_excuses_only_what_needs_what_it_needed(here, effort, narrow, other):
    effort(1)
    baseline.accept(result_of(rewriting(narrow)).findings, here)
    again = result_of(rewriting(narrow), seed=1)
    assert again.accepted and not again.findings
    assert result_of(rewriting(lambda node: narrow(node) or other(node))).findings


def test_an_entry_excuses_no_other_operator(here):
    def dropping_alpha(*targets):
        def lower(gm):
            for node in gm.graph.nodes:
                if node.target in (torch.add, torch.sub) and node.target in targets:
                    node.kwargs = {}

        return lab.Subject(lower, name="lower")

    def findings_on(subject, target):
        example = torch.fx.symbolic_trace(lambda x: target(x, 1, alpha=2))
        with pytest.raises(lab.Counterexample) as caught:
            lab.check_pass(subject, only("neg"), ir="fx", around=example, seed=0)
        return caught.value.result.findings

    baseline.accept(findings_on(dropping_alpha(torch.sub), torch.sub), here)
    assert "add(" in findings_on(dropping_alpha(torch.sub, torch.add), torch.add)[0].source


def test_a_pass_has_one_identity_however_it_is_reached(here, monkeypatch):
    for device in ("cpu", "gpu"):
        Path(device).mkdir()
        text = "import fxlab\nclass Fuse:\n  def __call__(self, gm): ...\nfast, safe = Fuse(), Fuse()\n"
        Path(device, "rewrites.py").write_text(f"{text}named = fxlab.Subject(fast, name='steady')")
    monkeypatch.syspath_prepend("cpu")
    identities = [as_subject(f"{device}/rewrites.py:Fuse").identity for device in ("cpu", "gpu")]
    assert identities == ["cpu.rewrites:Fuse", "gpu.rewrites:Fuse"]
    import rewrites

    ways = [rewrites.safe, "rewrites:safe", "cpu/rewrites.py:safe", lab.Subject(rewrites.safe)]
    assert {as_subject(way).identity for way in ways} == {"cpu.rewrites:safe"}
    assert as_subject(rewrites.Fuse()).identity == "cpu.rewrites:Fuse"
    assert as_subject("rewrites:named").identity == as_subject("rewrites:named").name == "steady"


def test_released_seeds_still_serve_their_pass(here):
    shutil.copytree(RELEASED / "seeds", store_folder() / "seeds")
    cpu, gpu = (as_subject(f"{RELEASED}/twins/{name}.py:fuse") for name in ("cpu", "gpu"))
    assert "lgamma" in seeds_of(cpu)[0].program.source() and not seeds_of(gpu)


def test_a_released_baseline_excuses_its_own_pass_alone_and_is_pruned(folder, fxlab):
    shutil.copytree(RELEASED, folder, dirs_exist_ok=True)
    (folder / "lowering.py").write_text("def lower_add(gm): ...")
    both = fxlab("check", "twins", *QUICK, 0.001)
    assert both.status and "could be about twins.cpu:fuse or twins.gpu:fuse" in both.err
    command = fxlab("check", "twins.cpu:fuse", "lowering.py:lower_add", *QUICK, 0.001, "--prune")
    assert command.status != 2 and command.out.count("Removed lower_add") == 2
    (entry,) = baseline.accepted_findings(folder / baseline.NAME)
    assert entry.subject == "twins.cpu:fuse"
    assert fxlab("check", "twins", *QUICK, 0.001, "--around", "my_passes.py:negating").status == 1
    cpu, gpu = stored_report(folder)["subjects"]
    assert cpu["accepted"] and not cpu["findings"] and gpu["findings"] and not gpu["no_longer_shown"]
    listed = fxlab("report", "fxlab-baseline.json")
    assert listed.status == 0 and "in twins.cpu:fuse; no reason" in listed.out


TWO_BUGS = """import torch
def tidy(gm):
    for node in gm.graph.nodes:
        node.target = {torch.neg: torch.abs, torch.sin: torch.cos}.get(node.target, node.target)
"""


def test_one_command_accepts_every_cause(folder, fxlab):
    (folder / "tidying.py").write_text(TWO_BUGS)
    check = ("check", "tidying.py", "--min-fired", 0, *QUICK, 0.5)
    command = fxlab(*check, "--accept", "--reason", "ticket 12")
    assert command.status == 0 and "No new cause turned up" in command.out
    entries = baseline.accepted_findings(folder / baseline.NAME)
    assert [entry.reason for entry in entries] == ["ticket 12"] * 2
    assert fxlab(*check, "--seed", 100).status == 0 and not list((folder / "out/findings").glob("*"))
