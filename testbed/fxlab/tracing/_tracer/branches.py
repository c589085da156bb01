"""Records `torch.cond` as one node with a graph for each branch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from fxlab.tracing._tracer import runtime, saving
from fxlab.tracing._tracer.recorder import Recorder, Region, alias
from fxlab.tracing._tracer.stand_ins import STAND_INS, plain, tensors


def record_cond(
    recorder: Recorder,
    pred: Any,
    true_fn: Callable[..., Any],
    false_fn: Callable[..., Any],
    operands: Sequence[Any] = (),
) -> Any:
    if type(pred) not in STAND_INS and not isinstance(pred, torch.Tensor):
        return (true_fn if pred else false_fn)(*operands)
    with recorder.suspended():
        outcome = bool(plain(pred))
        predicate = recorder.argument(pred)
        # The branch not taken gets copies, and its own random state: it must leave no mark on the run.
        copies = pytree.tree_map_only(torch.Tensor, lambda tensor: _copy(recorder, tensor), tuple(operands))
        devices = {tensor.device for tensor in tensors(copies) if tensor.is_cuda}
    taken, other = (true_fn, false_fn) if outcome else (false_fn, true_fn)
    taken_region, result = _record_branch(recorder, taken, operands)
    with recorder.suspended():
        with torch.random.fork_rng(devices=list(devices)):
            known = len(recorder.warnings)
            try:
                other_region, _ = _record_branch(recorder, other, copies)
            except Exception as error:
                recorder.warnings = dict.fromkeys(list(recorder.warnings)[:known])
                what = f"a torch.cond predicate, as the other branch fails on the example ({type(error).__name__})"
                if isinstance(pred, torch.Tensor):
                    recorder.guard(predicate, outcome, what, warn=True, check=runtime.guard_item)
                else:
                    recorder.guard(recorder.call(runtime.truth, predicate), outcome, what, warn=True)
                other_region = taken_region
        regions = (taken_region, other_region) if outcome else (other_region, taken_region)
        captured = list({**regions[0].captured, **regions[1].captured})
        branches = [recorder.constant(_finish(region, captured), "branch") for region in regions]
        node = recorder.call(runtime.cond, predicate, *branches, tuple(captured))
        if any(not recorder.variable_rank.isdisjoint(region.graph.nodes) for region in regions):
            recorder.variable_rank.add(node)
        # A branch may return a tensor from outside that nothing has read yet; that one keeps its own node.
        return recorder.wrap(pytree.tree_map_only(torch.Tensor, alias, plain(result)), node)


def _copy(recorder: Recorder, tensor: torch.Tensor) -> torch.Tensor:
    result = tensor.clone()
    recorder.bind(result, recorder.node_of(tensor))
    return result


def _record_branch(recorder: Recorder, function: Callable[..., Any], operands: Sequence[Any]) -> tuple[Region, Any]:
    outer, recording = recorder.region, recorder.recording
    region = recorder.region = Region()
    try:
        recorder.recording = True
        result = function(*operands)
        recorder.recording = False
        recorder.emit("output", "output", (recorder.argument(result),))
        recorder.drop_unused(region.graph)
    finally:
        recorder.region, recorder.recording = outer, recording
    return region, result


def _finish(region: Region, captured: list[fx.Node]) -> fx.GraphModule:
    """Both branches take the same arguments: whatever either read from outside."""
    for node in reversed(captured):
        placeholder, first = region.capture(node), next(iter(region.graph.nodes))
        if placeholder is not first:
            first.prepend(placeholder)
    branch = saving.blank_module()
    branch.adopt_graph(region.graph)
    return branch
