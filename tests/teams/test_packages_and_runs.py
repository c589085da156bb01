"""Nothing outside a pass ends a run, and nothing of an older run passes for this one's."""

import json
import shutil

import pytest

from fxlab import UsageError
from fxlab.findings.store import Store
from fxlab.subjects import discovery
from tests.cli.running import FX, lines_of, stored_report, wait_for
from tests.cli.test_cli_cluster import LOOPBACK
from tests.teams.test_baseline import RELEASED

QUICK = (*FX, "--jobs", 1, "--budget")
BODY = "\n    for node in {}.find_nodes(op='call_function', target=torch.neg):\n        node.target = torch.{}\n"
RIGHT, WRONG = (f"import torch\ndef tidy(gm):{BODY.format('gm.graph', name)}" for name in ("negative", "abs"))


def write(folder, **modules):
    folder.mkdir(exist_ok=True)
    for name, text in {"__init__": "", **modules}.items():
        (folder / f"{name}.py").write_text(text)


def test_each_name_is_found_or_left_out_with_a_reason(tmp_path, monkeypatch):
    on_a_module = BODY.format("gm.graph", "abs")
    write(
        tmp_path / "assorted",
        passes=f"import functools, torch\ndef counts(gm: torch.fx.GraphModule) -> int:{on_a_module}"
        f"def log_softmax_fusion(gm):{on_a_module}def _hidden(gm):{on_a_module}def to(gm, new, old):{on_a_module}"
        "def count_nodes(gm):\n    return len(gm.graph.nodes)\nbound = functools.partial(to, new=1, old=2)\n",
        bare=f"import torch\ndef on_a_graph(graph):{BODY.format('graph', 'abs')}",
        unrelated="LIMIT = 3", test_passes=RIGHT, stalls=f"import time\ntime.sleep(3600)\n{RIGHT}",
    )  # fmt: skip
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(discovery, "_LEAST_PATIENCE", 1)
    package = discovery.discover("assorted", 1)
    assert {found.name: found.problem for found in package.passes} == {
        **dict.fromkeys(("counts", "log_softmax_fusion", "on_a_graph", "bound"), ""),
        "tidy": "assorted.stalls can't be imported (it hangs)",
    }
    left_out = {name.removeprefix("assorted.") for names in package.left_out.values() for name in names}
    assert left_out == {"passes:_hidden", "passes:to", "passes:count_nodes", "unrelated", "test_passes"}
    (tmp_path / "leaves.py").write_text("import os\nos._exit(0)")
    with pytest.raises(UsageError, match="it ends the process, with exit status 0"):
        discovery.try_importing("leaves.py:tidy", 5)


def test_a_module_that_cannot_be_imported_is_a_row_and_no_success(folder, fxlab):
    first = {"exits": "import os; os._exit(0)", "crashes": "import os; os.abort()", "absent": "import an_absent_one"}
    first["skips"] = "import pytest; pytest.importorskip('an_absent_one')"
    write(folder / "stack", good=RIGHT, **{name: f"{line}  # GraphModule" for name, line in first.items()})
    command = fxlab("check", "stack", *QUICK, 0.5, "--junit")
    assert command.status == 3 and (folder / "out/junit.xml").read_text().count("<error") == 4
    rows = {row["subject"]: row["unavailable"] for row in stored_report(folder)["subjects"]}
    assert rows["tidy"] is None and "exit status 0" in rows["stack.exits"] and "SIGABRT" in rows["stack.crashes"]
    assert "Skipped: could not import" in rows["stack.skips"] and "No module named" in command.out


def test_resuming_notices_an_edit_and_a_new_run_clears_the_old(folder, fxlab):
    (folder / "mine.py").write_text("def tidy(gm):\n    import helper\n    helper.tidy(gm)\n")
    (folder / "helper.py").write_text(WRONG)
    check = ("check", "mine.py:tidy", "--around", "my_passes.py:negating", *QUICK, 0.001)
    assert fxlab(*check, "--junit").status == 1
    (folder / "helper.py").write_text(RIGHT)
    assert "can't resume: helper.py has changed" in fxlab("check", "--resume", "--out", "out").refusal()
    assert fxlab(*check).status == 0 and Store(folder / "out").stored_findings()[0]
    shown = {path.name for path in (folder / "out").rglob("*") if path.is_file() and "/." not in str(path)}
    assert shown == {"report.json", "index.html"}


def test_a_released_run_resumes_until_its_pass_is_edited(folder, fxlab):
    shutil.copytree(RELEASED, folder, dirs_exist_ok=True)
    assert fxlab("check", "--resume", "--out", "out", "--jobs", 1).status == 1
    shutil.copy(RELEASED / "out/report.json", folder / "out")
    (folder / "twins/cpu.py").write_text(RIGHT.replace("tidy", "fuse"))
    assert "fuse has changed" in fxlab("check", "--resume", "--out", "out").refusal()


def test_a_worker_checks_the_package_as_it_is_now(folder, fxlab, tmp_path):
    pytest.importorskip("distributed")
    fxlab("-m", "dask", "scheduler", "--port", "0", "--scheduler-file", "scheduler.json", *LOOPBACK, cwd=tmp_path)
    wait_for(lambda: "}" in lines_of(tmp_path / "scheduler.json"))
    address = json.loads((tmp_path / "scheduler.json").read_text())["address"]
    fxlab("-m", "dask", "worker", address, "--nthreads", 1, "--no-nanny", *LOOPBACK, cwd=tmp_path)
    write(folder / "stack", first=RIGHT)
    options = (*FX, "--scheduler", address, "--budget", 0.1, "--around", "my_passes.py:negating")
    assert fxlab("check", "stack/first.py", *options).status == 0
    write(folder / "stack", first=WRONG)
    assert fxlab("check", "stack", *options).status == 1
