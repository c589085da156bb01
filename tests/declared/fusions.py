"""Fusions in the style of an LLM server: operators that write to a result, matched under `auto_functionalized`."""

import torch
from torch._higher_order_ops.auto_functionalize import auto_functionalized
from torch._inductor import pattern_matcher as pm

ops = torch.ops.fxlab_fusions


def _normed(x, weight, epsilon):
    return (x.float() * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + epsilon)).to(x.dtype) * weight


def _gated(x):
    half = x.shape[-1] // 2
    return torch.nn.functional.silu(x[..., :half]) * x[..., half:]


def _store(result, value):
    if (result.shape, result.dtype) != (value.shape, value.dtype):
        raise ValueError("the result has the wrong shape or dtype")
    result.copy_(value)


def _store_quantized(result, value, scale):
    if result.dtype != torch.int8 or scale.numel() != 1:
        raise ValueError("it takes an int8 result and one scale")
    _store(result, (value / scale).round().clamp(-128, 127).to(torch.int8))


@torch.library.custom_op("fxlab_fusions::rms_norm", mutates_args=("result",))
def rms_norm(result: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, epsilon: float) -> None:
    _store(result, _normed(x, weight, epsilon))


@torch.library.custom_op("fxlab_fusions::silu_and_mul", mutates_args=("result",))
def silu_and_mul(result: torch.Tensor, x: torch.Tensor) -> None:
    _store(result, _gated(x))


@torch.library.custom_op("fxlab_fusions::quant", mutates_args=("result",))
def quant(result: torch.Tensor, x: torch.Tensor, scale: torch.Tensor, negated: bool = False) -> None:
    _store_quantized(result, -x if negated else x, scale)


@torch.library.custom_op("fxlab_fusions::rms_norm_quant", mutates_args=("result",))
def rms_norm_quant(
    result: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, scale: torch.Tensor, epsilon: float
) -> None:
    _store_quantized(result, _normed(x, weight, epsilon), scale)


@torch.library.custom_op("fxlab_fusions::silu_and_mul_quant", mutates_args=("result",))
def silu_and_mul_quant(result: torch.Tensor, x: torch.Tensor, scale: torch.Tensor) -> None:
    _store_quantized(result, _gated(x), scale)


def _quantized(result, x, scale):
    return auto_functionalized(ops.quant.default, result=result, x=x, scale=scale)[1]


def norm_then_quant(result, normed, x, weight, scale):
    normed = auto_functionalized(ops.rms_norm.default, result=normed, x=x, weight=weight, epsilon=1e-5)[1]
    return _quantized(result, normed, scale)


def fused_norm(result, normed, x, weight, scale):
    arguments = {"result": result, "x": x, "weight": weight, "scale": scale, "epsilon": 1e-5}
    return auto_functionalized(ops.rms_norm_quant.default, **arguments)[1]


def gate_then_quant(result, gated, x, scale):
    return _quantized(result, auto_functionalized(ops.silu_and_mul.default, result=gated, x=x)[1], scale)


def fused_gate(result, gated, x, scale):
    return auto_functionalized(ops.silu_and_mul_quant.default, result=result, x=x, scale=scale)[1]


class Fusions:
    """The matcher ignores a keyword that a pattern leaves out, so without `careful` it loses `negated=True`."""

    def __init__(self, careful):
        def check(match):
            return not (careful and any(node.kwargs.get("negated") for node in match.nodes))

        self.careful, self.patterns = careful, pm.PatternMatcherPass()
        result, scale = torch.empty(5, 16, dtype=torch.int8), torch.ones(1)
        rows, wide, weight = torch.ones(5, 16), torch.ones(5, 32), torch.ones(16)
        for search, replacement, inputs in [
            (norm_then_quant, fused_norm, [result, rows.clone(), rows, weight, scale]),
            (gate_then_quant, fused_gate, [result, rows, wide, scale]),
        ]:
            pm.register_replacement(search, replacement, inputs, pm.fwd_only, self.patterns, check)

    def __call__(self, graph: torch.fx.Graph):
        self.patterns.apply(graph)
