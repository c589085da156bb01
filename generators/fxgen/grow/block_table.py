"""Which block to write. A focus on operators that a block contains makes it likelier."""

from functools import lru_cache
from itertools import accumulate

from fxgen.grow import backward, blocks, quantized
from fxgen.grow.chooser import RulePicker
from fxgen.grow.dice import weighted
from fxgen.program.choices import rule_id

# Each block's operators. "|" separates those that stand in for each other.
BLOCKS: dict[blocks.Block, str] = {
    blocks.rms_norm: "pow|square mean add rsqrt|sqrt mul",
    blocks.gated_unit: "linear|Linear|mm silu|SiLU|sigmoid|gelu chunk|split|slice mul",
    blocks.rotary: "slice|chunk|split neg cat|stack mul add cos|sin",
    blocks.attention: "matmul|bmm softmax|scaled_dot_product_attention transpose div|mul masked_fill|where|expand",
    blocks.projections: "linear|Linear|mm|addmm split|cat view|reshape transpose|permute",
    blocks.cache_update: "index_copy|index_copy_|index_put_|index_put|setitem|slice_scatter|copy_ cat matmul|bmm",
    blocks.routing: "topk softmax scatter_add|index_add|one_hot index|index_select|nonzero",
    blocks.custom_write: "custom_accumulate|custom_gate|custom_exchange|custom_add_norm",
    backward.backward: "threshold_backward|sigmoid_backward|tanh_backward|gelu_backward|silu_backward "
    "softmax_backward_data|log_softmax_backward_data|native_layer_norm_backward",
    quantized.quantized: "quantize_per_tensor|quantize_per_channel dequantize_per_tensor|dequantize_per_channel",
}
_EVERYWHERE = {"add", "mul", "div|mul", "view|reshape", "transpose", "transpose|permute"}  # these say little
_PULL = 60  # how many times likelier a block is when the focus is just its operators


def _affinity(operators: str, named: frozenset[str]) -> float:
    """From 0 to 1: how much of the block is named, times how much of what is named it explains, up to three names."""
    worth = {group: 0.3 if group in _EVERYWHERE else 1.0 for group in operators.split()}
    met = sum(value for group, value in worth.items() if named.intersection(group.split("|")))
    return met / sum(worth.values()) * min(met / min(len(named), 3), 1) if met else 0


@lru_cache(maxsize=64)
def odds(main_ops: frozenset[str]) -> list[float]:
    """The blocks' cumulative weights. With no focus they come to 1."""
    named = frozenset(rule_id(name).operator for name in main_ops)
    return list(accumulate((1 + _PULL * _affinity(operators, named)) / len(BLOCKS) for operators in BLOCKS.values()))


def block(g: RulePicker) -> None:
    weighted(g.rng, list(BLOCKS), odds(g.focus.main_ops))(blocks.Writer(g))
