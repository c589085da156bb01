"""Quantization that the operators allow, and that no quantizer leaves in a model."""

from collections.abc import Collection
from typing import Any

from torch import fx

from fxlab.judge.fingerprint import Fingerprint

_STATIC = {f"{way}quantize_per_{unit}" for way in ("", "de") for unit in ("tensor", "channel")}
_PLAIN_LAYERS = ("linear", "conv1d", "conv2d", "conv3d")
_TRANSPOSED, _AXIS = 6, 3  # among the arguments of `convolution` and of `dequantize_per_channel`


def _axis_of_output_channels(operator: str, args: tuple[Any, ...]) -> int | None:
    """In a layer's weight. None if the call is no such layer."""
    if operator == "convolution" and len(args) > _TRANSPOSED:
        return int(args[_TRANSPOSED])
    return 0 if operator in _PLAIN_LAYERS and len(args) > 1 else None


def unlike_a_quantizer(graph: Fingerprint, weights: Collection[str]) -> str:
    """What the graph has of that kind, or "". `weights` names the placeholders that aren't the model's inputs."""
    inputs = {row.node for row in graph.rows if row.op == "placeholder" and row.name not in weights}
    computed, axes = set(inputs), dict[Any, Any]()
    for row in graph.rows:
        operands = list[fx.Node]()
        fx.node.map_arg((row.args, row.kwargs), operands.append)
        computed.update([row.node] * (not computed.isdisjoint(operands)))
        wanted = _axis_of_output_channels(row.operator, row.args)
        if wanted is not None and axes.get(row.args[1], wanted) != wanted:
            return "a weight whose scales are not per output channel"
        if row.operator not in _STATIC:
            continue
        if not inputs.isdisjoint(operands[1:]):
            return "a scale or zero point that is an input of the model"
        if row.operator.endswith("channel") and row.node in computed:
            return "an activation that is quantized per channel"
        if row.operator == "dequantize_per_channel" and len(row.args) > _AXIS:
            axes[row.node] = row.args[_AXIS]
    return ""
