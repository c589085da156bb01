"""Models that ship with torch, as programs, so that they are judged and reproduced like any other."""

from functools import cache

from fxgen import Program
from fxgen.edit.importing import apply_code, empty_builder
from fxgen.grow.generation import assemble
from fxgen.program.records import Leaf, Type
from fxgen.strategies import make_settings

_ENCODER = (
    "nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2, enable_nested_tensor=False)"
)
_CONV_BN = ["nn.Conv2d(3, 4, 3)", "nn.BatchNorm2d(4)", "nn.ReLU()", "nn.Conv2d(4, 2, 1)", "nn.BatchNorm2d(2)"]
# name: input shape, layers, and how each layer is called
_MODELS = {
    "nn.TransformerEncoder": ((2, 5, 8), [_ENCODER], "<v0>(<v1>)"),
    "nn.LSTM": ((2, 3, 4), ["nn.LSTM(4, 6, batch_first=True)"], "<v0>(<v1>)[0]"),
    "convolution and batch norm": ((2, 3, 6, 6), _CONV_BN, "<v0>(<v1>)"),
}


@cache
def real_models() -> dict[str, Program]:
    programs = {}
    for name, (shape, layers, call) in _MODELS.items():
        b = empty_builder(make_settings())
        value = b.add_leaf(Leaf(b.new_id(), "input", Type(shape, "float32")))
        for code in layers:
            (value,) = apply_code(b, code[3:].partition("(")[0], call, [b.layer(code, "float32"), value])
        programs[name] = assemble(b, [value.id], "tuple")
    return programs
