"""The catalogue's records, their reproducers and the published index."""

import ast
import json
import runpy
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from fxlab.known.catalogue import CATALOGUE
from fxlab.known.matching import run_reproducer
from fxlab.subjects.names import BUILTIN_SUBJECTS

FINDINGS = Path(__file__).parents[2] / "reports" / "findings"


def test_records_and_reproducers_pair_up():
    scripts = sorted(path.stem for path in CATALOGUE[0].path.parent.glob("[!_]*.py"))
    assert sorted(known.name for known in CATALOGUE) == scripts


def test_only_pytorch_has_known_findings():
    subjects = {subject for known in CATALOGUE for subject in known.subjects}
    assert subjects <= {name for name in BUILTIN_SUBJECTS if not name.startswith("fxlab")}


@pytest.mark.parametrize("known", CATALOGUE, ids=lambda known: known.name)
def test_a_reproducer_needs_only_torch_and_fails_only_by_assertion(known):
    source = known.path.read_text()
    nodes = list(ast.walk(ast.parse(source)))
    imported = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    imported += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    assert {name.partition(".")[0] for name in imported} <= {"torch", *sys.stdlib_module_names}
    assert known.cause.endswith(".")
    assert source.endswith('if __name__ == "__main__":\n    test_reproducer()\n')
    # Inductor's take seconds each, in a C++ compiler.
    if known.subjects != ("inductor",):
        with suppress(AssertionError):
            run_reproducer(known)


def test_the_index_is_current():
    record = json.loads((FINDINGS / "record.json").read_text())
    assert (FINDINGS / "README.md").read_text() == runpy.run_path(str(FINDINGS / "index.py"))["render"](record)
