"""Programs that are the same for every subject. Real models are programs too, so they are judged like any other."""

from functools import cache

from fxgen import Program
from fxgen.toolkit import (
    Dice,
    Focus,
    Leaf,
    Settings,
    Type,
    apply_code,
    assemble,
    empty_builder,
    make_settings,
    random_program,
)

_COMMON = 24
_ENCODER = (
    "nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2, enable_nested_tensor=False)"
)
_CONV_BN = ["nn.Conv2d(3, 4, 3)", "nn.BatchNorm2d(4)", "nn.ReLU()", "nn.Conv2d(4, 2, 1)", "nn.BatchNorm2d(2)"]
_CAUSAL = "<v0>(<v1>, <v1>, <v1>, attn_mask=<v1>.new_full((5, 5), -1e9).triu(1))[0]"
# name: input shape, layers, and how each layer is called
_MODELS = {
    "nn.TransformerEncoder": ((2, 5, 8), [_ENCODER], "<v0>(<v1>)"),
    "nn.LSTM": ((2, 3, 4), ["nn.LSTM(4, 6, batch_first=True)"], "<v0>(<v1>)[0]"),
    "convolution and batch norm": ((2, 3, 6, 6), _CONV_BN, "<v0>(<v1>)"),
    "masked attention": ((2, 5, 8), ["nn.MultiheadAttention(8, 2, batch_first=True)"], _CAUSAL),
}


def _stack(shape: tuple[int, ...], layers: list[str], call: str, dtype: str = "float32") -> Program:
    b = empty_builder(make_settings())
    value = b.add_leaf(Leaf(b.new_id(), "input", Type(shape, dtype)))
    for code in layers:
        (value,) = apply_code(b, code[3:].partition("(")[0], call, [b.layer(code, "float32"), value])
    return assemble(b, [value.id], "tuple")


@cache
def real_models() -> dict[str, Program]:
    return {name: _stack(*row) for name, row in _MODELS.items()}


@cache
def plain_program() -> Program:
    """It has nothing that any known defect needs: no write, draw, constant, check, view or shared layer."""
    return _stack((2, 3), ["nn.Linear(3, 4)", "nn.Tanh()", "nn.Linear(4, 2)"], "<v0>(<v1>)")


@cache
def everyday_programs() -> tuple[Program, Program]:
    """They have no operator in common."""
    return plain_program(), _stack((1, 2, 4, 4), ["nn.ReLU()"], "<v0>(<v1>)")


def common_programs(settings: Settings, seed: int) -> list[Program]:
    """Long programs that depend on no subject."""
    return [random_program(settings, Dice(f"{seed}/common/{index}"), Focus(), 6) for index in range(_COMMON)]
