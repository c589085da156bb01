"""What is read from a pass's bytecode, which each version of Python lays out differently."""

import inspect
import subprocess
import sys

import torch

from fxlab.judge import coverage
from fxlab.subjects import hints
from fxlab.subjects.purpose import lines_of, purpose_of

COVERING = """
def clauses(a, b):
    return a and b and 1

def instructions(*args):
    with covering({"<string>"}, seen := Coverage()):
        clauses(*args)
    return seen.instructions

first, again, further = instructions(0, 0), instructions(0, 0), instructions(1, 0)
assert first == again, "the first run in a process is traced like any other"
assert further - first, "another clause on the same line is news"
"""


def test_each_clause_counts_from_the_first_run_on():
    code = f"import runpy; globals().update(runpy.run_path({coverage.__file__!r})){COVERING}"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def halves(gm):
    def is_wanted(
        node: torch.fx.Node,
    ) -> bool:
        return node.target is torch.ops.aten.mul.Tensor and node.args[1] in (0.5, -3) and len(node.users) < 7

    for node in [node for node in gm.graph.nodes if is_wanted(node)]:
        try:
            if node.args[1] > -2 and any(user.target is torch.tanh for user in node.users):
                node.target = torch.ops.aten.div.Tensor  # edits
                node.update_arg(1, 300)  # edits
            else:
                node.meta["seen"] = True
        except KeyError:
            continue


def lines_with(text):
    source, first = inspect.getsourcelines(halves)
    return {(__file__, first + index) for index, line in enumerate(source) if text in line}


def test_a_passes_operators_numbers_and_edits_are_found():
    found = hints.scan([halves])
    assert {"mul", "div", "tanh"} <= found.operators.keys()
    assert {0.5, -3, -2, 7, 300} <= set(found.numbers.values())
    assert purpose_of(found).editing_lines == lines_with("# edits")


def test_only_lines_that_never_ran_are_unreached():
    def graph(factor):
        return torch.fx.symbolic_trace(lambda x: torch.tanh(torch.ops.aten.mul.Tensor(x, factor)))

    with coverage.covering({__file__}, seen := coverage.Coverage()):
        halves(graph(0.5))
        halves(graph(-3))
    assert lines_of(hints.scan([halves])) - seen.lines == lines_with("except") | lines_with("continue")
