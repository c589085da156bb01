"""Quantization that the operators allow, and that no quantizer leaves in a model."""

from collections.abc import Collection

from torch import fx

from fxlab.judge.fingerprint import Fingerprint

_STATIC = {f"{way}quantize_per_{unit}" for way in ("", "de") for unit in ("tensor", "channel")}


def unlike_a_quantizer(graph: Fingerprint, weights: Collection[str]) -> str:
    """What the graph has of that kind, or "". `weights` names the placeholders that aren't the model's inputs."""
    inputs = {row.node for row in graph.rows if row.op == "placeholder" and row.name not in weights}
    computed = set(inputs)
    for row in graph.rows:
        operands = list[fx.Node]()
        fx.node.map_arg((row.args, row.kwargs), operands.append)
        computed.update([row.node] * (not computed.isdisjoint(operands)))
        if row.operator not in _STATIC:
            continue
        if not inputs.isdisjoint(operands[1:]):
            return "a scale or zero point that is an input of the model"
        if row.operator.endswith("channel") and row.node in computed:
            return "an activation that is quantized per channel"
    return ""
