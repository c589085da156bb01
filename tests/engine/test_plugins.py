"""A host and an oracle from another package, which uses only public names."""

import json
import os
import subprocess
import sys

from fxlab import plugins

ACME = '''
import torch

import fxlab


class AcmePass:
    def __init__(self, target):
        self.target = target


class NegateBySubtracting(AcmePass):
    """It loses the sign of a zero, which only Acme's oracle minds."""

    def __call__(self, gm):
        for node in gm.graph.find_nodes(op="call_function", target=torch.neg):
            node.target, node.args = torch.rsub, (*node.args, 0)


class Acme(fxlab.Host):
    name, packages = "Acme", ("acme",)

    def irs(self, a_pass):
        return ["fx"]

    def arguments(self):
        return {"target": "chip"}

    def contract(self, a_pass):
        return fxlab.Contract(dtypes=["float32"], finite=True, also=["zeros"])


def zeros(actual, expected):
    if (actual.signbit() != expected.signbit())[(expected == 0) & (actual == 0)].any():
        return "has a zero of the other sign"
'''
CHECK = """
import json, runpy, acme, fxgen, fxlab
try:
    fxlab.check_pass(acme.NegateBySubtracting, fxgen.programs(ops=["neg", "relu"], max_ops=3), seed=0, budget=20)
except fxlab.Counterexample as error:
    found = error.result.findings[0]
try:
    runpy.run_path(found.path)["test_reproducer"]()
except AssertionError as error:
    print(json.dumps([found.ir, found.kind, str(error)]))
"""


def install(folder, entry_points):
    (metadata := folder / "acme-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(entry_points)


def test_a_host_and_an_oracle_from_another_package_find_a_planted_bug(tmp_path):
    (tmp_path / "acme.py").write_text(ACME)
    install(tmp_path, "[fxlab.hosts]\nacme = acme:Acme\n[fxlab.oracles]\nzeros = acme:zeros\n")
    env = os.environ | {"FXLAB_DIR": str(tmp_path / "store")}
    done = subprocess.run([sys.executable, "-c", CHECK], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert json.loads(done.stdout or "0") == ["fx", "zeros", "has a zero of the other sign"], done.stderr


def test_loading_the_hosts_imports_none_of_their_packages():
    code = "import sys; from fxlab import plugins; print(len(plugins.hosts()), {'executorch', 'tico'} & {*sys.modules})"
    said = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert said.split() == [str(len(plugins.registered("hosts"))), "set()"]
