"""`fxlab check PACKAGE` finds each pass, and one that can't be checked stops no other."""

from tests.cli.running import FX, stored_report

RELU = """
import torch


def is_relu(node):
    return node.target is torch.relu


def has_relu(gm):
    return any(map(is_relu, gm.graph.nodes))


def copy_and_get_relus(gm):
    return None


def drop_relu(gm):
    for node in filter(is_relu, gm.graph.nodes):
        node.replace_all_uses_with(node.args[0])


def replace(gm, node):
    node.replace_all_uses_with(node.args[0])
"""
OTHERS = """
import torch

from stack.relu import drop_relu


class NeedsLevel:
    def __init__(self, level):
        self.level = level

    def __call__(self, gm: torch.fx.GraphModule):
        pass


def gives_text(gm):
    return "done"


def tidy(graph):
    graph.eliminate_dead_code()
"""
FILES = {
    "relu.py": RELU,
    "deeper/others.py": OTHERS,
    "deeper/again.py": "def tidy(gm):\n    gm.graph.eliminate_dead_code()\n",
    "vendor.py": "import not_installed\n\nclass VendorPass(not_installed.PassBase): ...\n",
    "tests/test_relu.py": "raise SystemExit('a GraphModule')\n",
    "__init__.py": "",
}


def make_package(folder):
    for name, text in FILES.items():
        (path := folder / "stack" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def test_every_pass_of_a_package_gets_a_row(fxlab, folder):
    make_package(folder)
    command = fxlab("check", "stack", *FX, "--budget", "6", "--jobs", "1")
    assert command.status == 1
    rows = {row["subject"]: row for row in stored_report(folder)["subjects"]}
    tidies = {"stack.deeper.again:tidy", "stack.deeper.others:tidy"}
    assert rows.keys() == {"drop_relu", "NeedsLevel", "gives_text", "VendorPass", *tidies}
    assert rows["drop_relu"]["findings"]
    assert all(rows[name]["tried"] for name in tidies)
    assert "constructor arguments (level)" in rows["NeedsLevel"]["unavailable"]
    assert "returned str" in rows["gives_text"]["unavailable"]
    assert "No module named 'not_installed'" in rows["VendorPass"]["unavailable"]


def test_a_file_with_no_pass_is_a_wrong_call(fxlab, folder):
    (folder / "empty.py").write_text("LIMIT = 3\n")
    command = fxlab("check", "empty.py", *FX)
    assert command.status == 2
    assert "there is no pass in empty.py" in command.err


LOSSY = """
import torch


def first(gm):
    for node in gm.graph.find_nodes(op="call_function", target=torch.tanh):
        node.target = precise


def precise(x):
    return torch.tanh(x)


def lossy(gm):
    for node in gm.graph.find_nodes(op="call_function", target=precise):
        node.target = rough


def rough(x):
    return torch.tanh(x) + 1e-3


def example():
    return Tanh(), (torch.ones(3),)


class Tanh(torch.nn.Module):
    def forward(self, x):
        return torch.tanh(x)
"""


def test_the_contract_s_flags_are_stored_and_replayed(fxlab, folder):
    (folder / "lossy.py").write_text(LOSSY)
    flags = ("--after", "lossy.py:first", "--finite", "--static", "--dtypes", "float32", "--tolerance", "atol=1e-4")
    check = fxlab("check", "lossy.py:lossy", *FX, "--around", "lossy.py:example", "--budget", "1", *flags)
    assert check.status == 1
    report = stored_report(folder)
    assert report["run"]["options"]["dtypes"] == ["float32"]
    assert fxlab("replay", report["subjects"][0]["findings"][0]["path"]).status == 1
