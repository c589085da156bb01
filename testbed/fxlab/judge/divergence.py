"""For a finding: how the pass changed the graph, and where the results first part."""

import difflib
import re
from contextlib import suppress
from typing import Any

import torch
from torch import fx

from fxlab.judge.forms import graph_module
from fxlab.judge.variant import Variant
from fxlab.judge.verdict import Explanation
from fxlab.oracles.interpreting import each_value
from fxlab.oracles.rounding.allowance import close


def _lines(code: str) -> list[str]:
    """Generated code without the clutter that frees each value after its last use."""
    return [re.sub(r";  [\w =]+ = None$", "", line) for line in code.splitlines() if line.strip()]


def _values(variant: Variant, inputs: list[Any]) -> tuple[dict[str, Any], fx.Node | None]:
    """Each node's tensor, and the node that raised if one did."""
    values: dict[str, Any] = {}

    def keep(node: fx.Node, value: Any) -> None:
        values[node.name] = value.detach().clone() if isinstance(value, torch.Tensor) else None

    with suppress(Exception), torch.no_grad(), variant.runnable.restored():
        each_value(variant.module, inputs, keep)
    return values, next((node for node in variant.module.graph.nodes if node.name not in values), None)


def _same(first: Any, second: Any) -> bool:
    if first is None or second is None:
        return True
    return (first.shape, first.dtype) == (second.shape, second.dtype) and close(first, second)


def _first_diverging(variant: Variant) -> str | None:
    trial, untouched = variant.trial, variant.untouched
    call = trial.verdict.calls[-1].call
    (before, _), (after, raised) = _values(untouched, trial.inputs(call)), _values(variant, trial.inputs(call))
    old = {node.name: node for node in untouched.module.graph.nodes}
    wrong = set()
    for node in variant.module.graph.nodes:
        # A node that kept its name shows what its operands stand for, new ones included.
        twin = old.get(node.name)
        if twin is not None and twin.target == node.target:
            if node.name in after and not _same(before.get(node.name), after[node.name]):
                wrong.add(node)
            operands: list[list[fx.Node]] = [[], []]
            for found, user in zip(operands, (twin, node)):
                fx.node.map_arg((user.args, user.kwargs), found.append)
            wrong |= {new for was, new in zip(*operands) if not _same(before.get(was.name), after.get(new.name))}
    first = next((node for node in variant.module.graph.nodes if node in wrong), raised)
    return None if first is None or first.op == "output" else first.format_node()


def explain(variant: Variant) -> Explanation:
    """This is a courtesy: a graph too broken to be explained is still a finding."""
    explanation = Explanation()
    if (gm := graph_module(variant.target)) is None:
        return explanation
    with suppress(Exception):
        before, after = _lines(variant.code_before), _lines(gm.graph.python_code("self").src)
        diff = difflib.unified_diff(before, after, "captured", "after the pass", lineterm="", n=50)
        explanation.diff = "\n".join(line for line in diff if not line.startswith("@@"))
    if variant.trial.verdict.calls and not variant.case.ir.hosted:
        with suppress(Exception):
            explanation.node = _first_diverging(variant)
    return explanation
