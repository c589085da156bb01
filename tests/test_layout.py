"""The source keeps its shape: one class a name, and no circle of imports."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]


def test_no_class_name_is_defined_twice():
    files = [*(ROOT / "testbed").rglob("*.py"), *(ROOT / "generators").rglob("*.py")]
    # A reproducer is a script of its own.
    trees = (ast.parse(file.read_bytes()) for file in files if file.parent.name != "reproducers")
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert len(names) > 100 and not [name for name, count in names.items() if count > 1]


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("fxlab", "fxgen", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 100
