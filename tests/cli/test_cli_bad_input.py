import pytest

from fxlab.search.options import seconds
from tests.cli import faults
from tests.cli.running import FX, fresh, mine

WRONG_CALLS = [
    ("check torch-cs", "Did you mean torch-cse?"),
    ("check --ir onnx", "unknown IR 'onnx'"),
    ("check --device tpu", "unknown device 'tpu'"),
    ("check --device cuda", "needs a GPU"),
    ("check --allow everything", "everything"),
    ("check --budget 31d", "over the limit of 30d"),
    ("check --budget 0", "--budget must be a positive time"),
    ("check --budget nan", "--budget must be a positive time"),
    ("check --timeout -1", "--timeout must be a positive time"),
    ("check --jobs 0", "--jobs must be from 1 to 256"),
    ("check --jobs 257", "--jobs must be from 1 to 256"),
    ("check --memory 1", "memory limit must be from 64"),
    ("check --resume", "no run to resume"),
    ("check absent.py:f", "there is no file absent.py"),
    ("check absent.module:f", "No module named 'absent'"),
    ("check broken.py:f", "SyntaxError"),
    ("check my_passes.py:absent", "has no 'absent'"),
    ("check my_passes.py:not_callable", "isn't callable. A pass takes"),
    ("check my_passes.py:hostile my_passes.py:returns_text --ir fx", "returns_text returned str. A pass takes"),
    ("check my_passes.py:idle my_passes.py:idle", "two subjects are called idle"),
    ("check my_passes.py:idle --around my_passes.py:not_callable", "around takes (module, args)"),
    ("bench --size huge", "unknown size 'huge'"),
    ("bench my_passes.py:not_callable", "isn't callable"),
    ("report absent", "can't read absent"),
]


@pytest.mark.parametrize(("call", "cause"), WRONG_CALLS)
def test_a_wrong_call_gets_one_line_and_leaves_nothing(folder, fxlab, call, cause):
    (folder / "broken.py").write_text("def f(:")
    command = fxlab(*call.split(), "--out", "new/out", prepare=faults.no_gpu)
    assert cause in command.refusal() and command.out == ""
    assert not (folder / "new").exists()


@pytest.mark.parametrize("out", ["my_passes.py", "my_passes.py/out", "x" * 300])
def test_an_unwritable_folder(fxlab, out):
    assert f"can't write to {out}" in fxlab("check", "--out", out).refusal()


def test_a_folder_that_may_not_be_made(fxlab):
    assert "can't write to out: Permission denied" in fxlab("check", *FX, prepare=faults.no_permission).refusal()


@pytest.mark.parametrize("name", ["report.json", "index.html", "findings"])
def test_a_file_that_fxlab_did_not_write_stops_the_run_before_it_starts(folder, fxlab, name):
    (folder / "out").mkdir()
    (theirs := folder / "out" / name).write_text("{}")
    assert name in fxlab("check", *mine("correct"), *FX).refusal()
    assert theirs.read_text() == "{}"


@pytest.mark.parametrize("arguments", ["--help", "check --help", "check --ir onnx", "check absent.py:f"])
def test_help_and_simple_refusals_need_no_torch(folder, arguments):
    process = fresh(folder, "-X", "importtime", "-m", "fxlab.cli", *arguments.split())
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == (0 if "--help" in arguments else 2)
    assert "typer" in imported and "torch" not in imported


def test_times():
    assert [seconds(text) for text in ("90", "1.5m", "8H", "30d", 2)] == [90, 90, 28800, 2592000, 2]
