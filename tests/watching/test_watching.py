"""`pytest --fxlab-watch` on a small project, and the seeds that it leaves."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import fxlab
from fxgen.importing import import_module
from fxgen.strategies import make_settings
from fxlab.search import seeds
from fxlab.subjects.identity import identity_of
from fxlab.subjects.loading import as_subject
from tests.cli.running import run_pytest, wait_for

PASSES = """
import torch

def fuse(gm):
    '''It ignores alpha and the shape of the bias, and looks for a pattern that no generated program has.'''
    for node in list(gm.graph.nodes):
        if node.target is torch.add and getattr(node.args[0], "target", None) is torch.mm:
            product, bias = node.args[0], node.args[1]
            if "gamma" in str(product.args[0]) and isinstance(bias, torch.fx.Node):
                node.target, node.args, node.kwargs = torch.addmm, (bias, *product.args), {}

def declines(gm):
    if any(node.target == "sin" for node in gm.graph.nodes):
        raise RuntimeError("no sines")
    for node in gm.graph.find_nodes(op="call_function", target=torch.relu):
        node.op, node.target = "call_method", "relu"
"""
TESTS = """
import random, pytest, torch
from project.passes import declines, fuse

def test_fuse():
    gm = torch.fx.symbolic_trace(lambda x, y, z: torch.add(torch.mm(torch.lgamma(x), y), z))
    fuse(gm)
    assert [node.target for node in gm.graph.nodes][-2] is torch.addmm

def test_declines():
    declines(torch.fx.symbolic_trace(lambda x: torch.relu(x)))
    with pytest.raises(RuntimeError, match="no sines"):
        declines(torch.fx.symbolic_trace(lambda x: x.sin()))
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "__init__.py").touch()
    (tmp_path / "project" / "passes.py").write_text(PASSES)
    (tmp_path / "test_passes.py").write_text(TESTS)
    return tmp_path


def test_a_bug_near_a_tests_graph_fails_the_run_though_the_tests_pass(project):
    status, output = run_pytest(project, "--fxlab-watch", "project.passes:fuse", "--fxlab-budget", "2")
    assert status == 1, output
    assert "1 failed, 2 passed" in output and "fuse: 1 call, 1 graph kept, 0 not imported" in output
    assert "torch.lgamma" in output and "FAILED fxlab-watch::fuse" in output
    assert any(str(script) in output for script in (seeds.store_folder() / "findings").glob("*.py"))
    (seed,) = seeds.folder_of("project.passes:fuse").iterdir()
    assert json.loads(seed.read_text())["test"] == "test_passes.py::test_fuse"


def test_ctrl_c_keeps_the_findings_and_the_suites_own_failures(project):
    (project / "test_passes.py").write_text(f"{TESTS}\ndef test_fails():\n    assert 'its own failure' is None\n")
    options = ["--fxlab-watch", "project.passes:fuse", "--fxlab-budget", "1h", "--junitxml", "junit.xml"]
    process = subprocess.Popen(
        [sys.executable, "-m", "pytest", *options], cwd=project, stdout=subprocess.PIPE, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )  # fmt: skip
    try:
        wait_for(lambda: list(seeds.store_folder().glob("findings/*.json")))
        process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=60)[0]
    finally:
        process.kill()
    assert "its own failure" in output and "Reproducer: " in output and "2 failed, 2 passed" in output, output
    assert 'failures="2"' in (project / "junit.xml").read_text()


def test_a_worker_of_xdist_reports_a_package_and_an_expected_error_is_no_finding(project):
    pytest.importorskip("xdist")
    status, output = run_pytest(project, "--fxlab-watch", "project", "--fxlab-budget", "1", "-n", "1", "-k", "declines")
    assert status == 0, output
    assert "declines: 2 calls, 1 graph kept, 1 not imported" in output and "on fx, declines: " in output
    assert "No test called 1 of the 2 passes" in output and "2 passed" in output


IN_A_PIPELINE = """
def test_every_pass():
    for fn in (torch.cos, torch.tan, torch.exp, torch.log, torch.neg, torch.relu):
        declines(torch.fx.symbolic_trace(lambda x: fn(x) + 1))
"""


def test_seeds_can_be_stored_alone_and_few_are_of_graphs_that_the_pass_left(project):
    (project / "test_passes.py").write_text(TESTS + IN_A_PIPELINE)
    status, output = run_pytest(project, "--fxlab-watch", "project", "--fxlab-seeds-only")
    assert status == 0 and "judging" not in output and "declines: 8 calls, 7 graphs kept" in output, output
    stored = [path.read_text() for path in seeds.folder_of("project.passes:declines").iterdir()]
    assert sorted("relu" in text for text in stored) == [False] * 3 + [True] * 2


def test_wrong_options_are_refused(project):
    status, output = run_pytest(project, "--fxlab-watch", "project.passes:fuze")
    assert (status, "project.passes has no 'fuze'" in output) == (4, True), output
    status, output = run_pytest(project, "--fxlab-budget", "5")
    assert (status, "no effect without --fxlab-watch" in output) == (4, True), output


def drops_mish_after_a_wide_layer(gm):
    for node in gm.graph.find_nodes(op="call_module"):
        if isinstance(gm.get_submodule(node.target), nn.Mish) and node.args[0].target == "wide":
            node.replace_all_uses_with(node.args[0])


def wide_example():
    layers = nn.Sequential()
    layers.wide, layers.activation = nn.Linear(3, 50), nn.Mish()
    return layers, (torch.ones(2, 3),)


def test_a_check_picks_up_the_seeds_of_its_pass_and_passes_over_damaged_ones():
    subject = drops_mish_after_a_wide_layer
    program, _ = import_module(*wide_example(), make_settings())
    seeds.save(identity := identity_of(subject), seeds.Seed(program, "fx", "a test"))
    (seeds.folder_of(identity) / "cut.json").write_text('{"format": "fxlab-seed", "format_version": 1')
    (seeds.folder_of(identity) / "new.json").write_text('{"format": "fxlab-seed", "format_version": 99}')
    with pytest.warns(UserWarning, match="passed over the seed") as warned, pytest.raises(fxlab.Counterexample):
        fxlab.check_pass(subject, ir="fx", budget=0.1)
    assert "upgrade fxlab" in " ".join(str(warning.message) for warning in warned)


def test_a_seed_of_format_1_opens():
    folder = seeds.store_folder() / "seeds" / "test_watching.wide_example"
    folder.mkdir(parents=True)
    (folder / "seed.json").write_bytes(Path(__file__).with_name("seed_format_1.json").read_bytes())
    (seed,) = seeds.seeds_of(as_subject(wide_example))
    assert seed.program.module()(*seed.program.example().args).shape == (2, 50)


def test_around_takes_several_examples_of_any_form():
    others = [torch.fx.symbolic_trace(nn.Sequential(nn.Tanh())), torch.export.export(nn.ReLU(), (torch.ones(2),))]
    with pytest.raises(fxlab.Counterexample):
        fxlab.check_pass(drops_mish_after_a_wide_layer, ir="fx", around=[*others, wide_example], budget=0.5)
    with pytest.raises(fxlab.UsageError, match="around, example 2: .*no operators"):
        fxlab.check_pass(
            drops_mish_after_a_wide_layer, ir="fx", around=[wide_example(), torch.fx.symbolic_trace(lambda x: x)]
        )
