"""What a plan takes for granted about later calls, as the checks of `_conditions`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter

import torch
from torch import Tensor, nn
from torch.fx import Node

from fxlab._checked import CallCheck
from fxlab.passes._eager import plain_eager
from fxlab.passes._folding._analysis import Analysis
from fxlab.passes._folding._attributes import fetch
from fxlab.passes._folding._conditions import (
    FoldedModes,
    FoldError,
    NoAutocast,
    NoGradients,
    NoWriteThroughInputs,
    Originals,
)
from fxlab.passes._folding._memory import Storages
from fxlab.passes._folding._modes import without_autocast, without_gradients
from fxlab.passes._folding._modules import follows_mode
from fxlab.passes._folding._operators import differentiable_inputs, inputs_read_by_value
from fxlab.passes._folding._plan import FoldPlan
from fxlab.passes._folding._staleness import FoldedWeight, has_checksum

_OTHER_MODE = (
    "{module} was in {mode} mode when the graph was folded, and now isn't. "
    "Switch it back, or use split_constants, which allows for train() and eval()"
)


def checks_for(
    captured: object, analysis: Analysis, plan: FoldPlan, buffers: Mapping[Node, str]
) -> tuple[CallCheck, ...]:
    """A module's or a program's checks after the plan. Its graph must be as it was when the plan was made."""
    earlier: tuple[CallCheck, ...] = getattr(captured, "_checks", ())
    read = ancestors(plan.evaluated)
    gradients = _gradients(analysis, plan, read, buffers, earlier)
    new: tuple[CallCheck | None, ...] = (
        gradients,
        _writes(analysis, read),
        _autocast(analysis, plan, read),
        None if analysis.may_train else _modes(analysis, plan, read),
        *(() if analysis.may_train else _still_read(analysis, plan, read, buffers)),
    )
    kept = (check for check in earlier if not (gradients and isinstance(check, NoGradients)))
    return (*filter(None, new), *kept)


def ancestors(
    nodes: Iterable[Node], inputs: Callable[[Node], Iterable[Node]] = attrgetter("all_input_nodes")
) -> set[Node]:
    """These nodes, and all that they are computed from."""
    pending = list(nodes)
    found = set(pending)
    while pending:
        for node in inputs(pending.pop()):
            if node not in found:
                found.add(node)
                pending.append(node)
    return found


def _weights_of(analysis: Analysis, node: Node) -> Iterator[tuple[str, Tensor]]:
    """The tensors that a node reads from the module, with their paths."""
    value = fetch(analysis.gm, node) if node.op == "call_module" else analysis.attributes.get(node)
    if isinstance(value, Tensor):
        yield analysis.paths.get(node) or str(node.target), value
    elif isinstance(value, nn.Module):
        yield from value.named_parameters(str(node.target))
        yield from value.named_buffers(str(node.target))


def _gradients(
    analysis: Analysis, plan: FoldPlan, read: set[Node], buffers: Mapping[Node, str], earlier: tuple[CallCheck, ...]
) -> NoGradients | None:
    before = next((each for each in earlier if isinstance(each, NoGradients)), None)
    buffers_before, weights_before = (before.buffers, before.weights) if before else ((), {})
    cut = without_gradients(analysis.nodes, analysis.effects)
    held: dict[Node, dict[str, Tensor]] = {}
    sources: dict[Node, list[Node]] = {}  # of the nodes that a gradient passes on its way to a weight
    for node in filter(read.__contains__, plan.continuous):
        if node in cut and node not in analysis.attributes:
            continue
        inputs = [each for each in differentiable_inputs(node) if each in sources]
        if node.op == "call_module" or node in analysis.attributes:
            weights = dict(_weights_of(analysis, node))
            held[node] = {path: w for path, w in weights.items() if w.requires_grad or type(w) is nn.Parameter}
            if held[node] or not weights.keys().isdisjoint(buffers_before):
                sources[node] = inputs
        if inputs:
            sources[node] = inputs
    stored = [node for node in buffers if node in sources]
    if not stored:
        return None
    reached = ancestors(stored, sources.__getitem__)
    weights = {path: weight for node in held if node in reached for path, weight in held[node].items()}
    with plain_eager():
        absent = torch.empty(0, requires_grad=True)
    return NoGradients(
        (*buffers_before, *(buffers[node] for node in stored)),
        weights_before | {path: weight.requires_grad for path, weight in weights.items()},
        Originals(
            {path: w for path in weights_before if before and (w := before.originals.get(path)) is not None} | weights
        ),
        absent,
        is_detached=bool(analysis.paths),
    )


def _still_read(
    analysis: Analysis, plan: FoldPlan, read: set[Node], buffers: Mapping[Node, str]
) -> Iterator[FoldedWeight]:
    """The folded module still has these weights, so they can be changed there."""
    holders = [*analysis.attributes, *(node for node in analysis.nodes if node.op == "call_module")]
    gone = {*plan.removed, *plan.values}
    kept = {id(w): (path, w) for node in holders if node not in gone for path, w in _weights_of(analysis, node)}
    sources = {
        node: found
        for node in filter(read.__contains__, holders)
        if (found := {id(weight) for _, weight in _weights_of(analysis, node)} & kept.keys())
    }
    for node in filter(read.__contains__, analysis.nodes) if sources else ():
        sources[node] = sources.get(node, set()).union(*(sources.get(each, ()) for each in inputs_read_by_value(node)))
    users: dict[int, list[Node]] = {}
    for node in plan.values:
        for key in sources.get(node, ()):
            users.setdefault(key, []).append(node)
    for key, nodes in users.items():
        if has_checksum(kept[key][1]):
            constants = {buffers[node]: plan.values[node] for node in nodes if node in buffers}
            yield FoldedWeight.of(*kept[key], constants, has_literals=len(constants) < len(nodes))


def _writes(analysis: Analysis, read: set[Node]) -> NoWriteThroughInputs | None:
    if not any(node.op == "placeholder" and node not in analysis.attributes for node in analysis.first_write):
        return None
    weights = {path: weight for node in analysis.nodes if node in read for path, weight in _weights_of(analysis, node)}
    storages = {path: weight.untyped_storage() for path, weight in weights.items() if weight.layout is torch.strided}
    return NoWriteThroughInputs(tuple(weights), Originals(storages)) if weights else None


def _autocast(analysis: Analysis, plan: FoldPlan, read: set[Node]) -> NoAutocast | None:
    devices = {device for settings in plan.autocast.values() for device, _ in settings}
    shielded = {device: without_autocast(analysis.nodes, analysis.effects, device) for device in devices}
    calls = {
        node.name: exposed
        for node, settings in plan.autocast.items()
        if node in read and (exposed := {(device, dtype) for device, dtype in settings if node not in shielded[device]})
    }
    return NoAutocast(calls) if calls else None


def _modes(analysis: Analysis, plan: FoldPlan, read: set[Node]) -> FoldedModes | None:
    calls = [node for node in analysis.nodes if node.op == "call_module"]
    if not calls:
        return None
    gone = {*plan.removed, *plan.values}
    folded = Storages(weight for node in read for _, weight in _weights_of(analysis, node))
    modules = {
        path: part
        for node in calls
        for path, part in fetch(analysis.gm, node).named_modules(prefix=str(node.target))
        if follows_mode(part)
        and (
            node in gone
            or any(buffer in folded for buffer in part.buffers())  # training would write its statistics
            or (
                part.training
                and isinstance(part, nn.modules.dropout._DropoutNd)
                and _is_given_out(analysis, plan, node)
            )
        )
    }
    training = {path: part.training for path, part in modules.items()}
    return FoldedModes(training, FoldError, _OTHER_MODE, Originals(modules)) if modules else None


def _is_given_out(analysis: Analysis, plan: FoldPlan, dropout: Node) -> bool:
    """Whether a constant would be returned or written if this dropout, in eval mode, passed it on uncopied."""
    if dropout not in analysis.escaping and dropout not in analysis.first_write:
        return False
    effects = analysis.effects
    bases = ancestors(dropout.all_input_nodes, lambda node: effects[node].aliases if node in effects else ())
    return any(node in plan.values or node in analysis.attributes for node in bases)
