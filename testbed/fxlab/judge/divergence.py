"""For a finding: how the pass changed the graph, and where the results first part."""

import difflib
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import fx

from fxlab.irs.packing import named_tensors
from fxlab.judge.outcomes import graph_module
from fxlab.judge.outlining import outline
from fxlab.judge.twins import changed_nodes, namesakes, operands, twins
from fxlab.judge.variant import Variant
from fxlab.judge.verdict import Explanation
from fxlab.oracles.interpreting import each_value
from fxlab.oracles.rounding.allowance import close


def _lines(code: str) -> list[str]:
    """Generated code without the clutter that frees each value after its last use, or spells out a dialect's path."""
    code = re.sub(r"\b\w+_([a-z]+)__ops_", r"\1_", code)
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


def _first_diverging(variant: Variant) -> fx.Node | None:
    trial, untouched = variant.trial, variant.untouched
    call = trial.verdict.calls[-1].call
    (before, _), (after, raised) = _values(untouched, trial.inputs(call)), _values(variant, trial.inputs(call))
    # A node whose arguments were edited has no twin, but it keeps its name.
    paired = namesakes(untouched.module, variant.module) | twins(untouched.module, variant.module)
    wrong = set()
    for node, twin in paired.items():
        if node.name in after and not _same(before.get(twin.name), after[node.name]):
            wrong.add(node)
        # A node that has a twin shows what its operands stand for, new ones included.
        pairs = zip(operands(twin), operands(node))
        wrong |= {new for was, new in pairs if not _same(before.get(was.name), after.get(new.name))}
    first = next((node for node in variant.module.graph.nodes if node in wrong), raised)
    return None if first is None or first.op == "output" else first


def _diff(code_before: str, gm: fx.GraphModule) -> str:
    before, after = _lines(code_before), _lines(gm.graph.python_code("self").src)
    diff = difflib.unified_diff(before, after, "captured", "after the pass", lineterm="", n=50)
    return "\n".join(line for line in diff if not line.startswith("@@"))


def _weights(target: Any) -> dict[str, torch.Tensor]:
    if isinstance(target, torch.export.ExportedProgram):
        held = {**target.state_dict, **target.constants, **dict(named_tensors(target.graph_module))}
        return {name: value for name, value in held.items() if isinstance(value, torch.Tensor)}
    gm = graph_module(target)
    return {} if gm is None else dict(named_tensors(gm))


def _kind(x: torch.Tensor) -> str:
    return f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}"


def _how_it_changed(old: torch.Tensor, new: torch.Tensor) -> str:
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return f"was {_kind(old)}, and is now {_kind(new)}"
    before, after = old.detach().cpu().double(), new.detach().cpu().double()
    if not (differs := (before != after) & ~(before.isnan() & after.isnan())).any():
        return ""
    at = tuple(differs.nonzero()[0].tolist())
    how = f"has {int(differs.sum())} of its {old.numel()} elements changed; {list(at)} from {before[at]:.4g} to "
    how += f"{after[at]:.4g}"
    # A fused scale or shift is the same along all dimensions but one, and the wrong one is a common bug.
    for verb, amount in (("scaled", after / before), ("shifted", after - before)) if old.numel() > 1 else ():
        varying = [dim for dim in range(old.dim()) if not amount.allclose(amount.narrow(dim, 0, 1), 1e-3, 1e-5)]
        if not varying:
            return f"{how}. It is {verb} by {amount.flatten()[0]:.4g}"
        if len(varying) == 1 and old.numel() > old.shape[varying[0]]:
            return f"{how}. It is {verb} along dimension {varying[0]}"
    return how


def _changed_weights(variant: Variant) -> Iterator[str]:
    """A graph's code doesn't show these."""
    with variant.runnable.restored(), variant.untouched.runnable.restored():
        before, after = _weights(variant.untouched.target), _weights(variant.target)
        for name, new in after.items():
            how = _how_it_changed(before[name], new) if name in before else f"is new, and is {_kind(new)}"
            yield from [f"! the weight {name} {how}"] * bool(how)


def _graph_before(variant: Variant) -> fx.GraphModule | None:
    """A host may compile several graphs of one program, and the untouched one's may be another of them."""
    gm = variant.hosting.graph_before or graph_module(variant.untouched.target)
    if gm is None or not variant.case.ir.hosted:
        return gm
    return gm if len(_lines(gm.code)) == len(_lines(variant.code_before)) else None


def explain(variant: Variant) -> Explanation:
    """This is a courtesy: a graph too broken to be explained is still a finding."""
    explanation, gm, diverging = Explanation(), graph_module(variant.target), None
    if gm is not None:
        with suppress(Exception):
            explanation.diff = _diff(variant.code_before, gm)
    if gm is not None and variant.trial.verdict.calls and not variant.case.ir.hosted:
        with suppress(Exception):
            explanation.diff = "\n".join(filter(None, [explanation.diff, *_changed_weights(variant)]))
        with suppress(Exception):
            if node := _first_diverging(variant):
                explanation.node, diverging = node.format_node(), node.name
    with suppress(Exception):
        if (untouched := _graph_before(variant)) is not None:
            changed = set() if gm is None else changed_nodes(untouched, gm)
            explanation.before = outline(untouched, changed)
            explanation.after = None if gm is None else outline(gm, changed, diverging)
    return explanation
