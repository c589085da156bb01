"""The `nn` layers that take or give several tensors: recurrent ones, attention, and losses."""

from typing import Any

from fxgen.grow.builder import Builder, Value
from fxgen.ops.simple_layers import drawn_options
from fxgen.ops.spelling import constructor, given, indexed, layer_call, like, rules
from fxgen.program import dtypes as dt
from fxgen.program.expressions import OMIT
from fxgen.program.records import Type
from fxgen.program.sizes import is_static, with_dim

_COSTLY: dict[str, Any] = {"weight": 0.2, "data_sized": False}  # each becomes dozens of operators


def _sequence(b: Builder, rank: tuple[int, int] = (2, 3)) -> Value:
    """A capture unrolls a recurrent layer, and so fixes the sizes."""
    x = b.tensor(dt.WIDE, rank, lambda x: all(map(is_static, x.shape)), static=range(-rank[0], 0))
    b.nonempty(x)
    return x


@rules("RNN GRU LSTM", "recurrent", "rnn_tanh rnn_relu mkldnn_rnn_layer", **_COSTLY)
def _recurrent(b: Builder, name: str) -> None:
    x, hidden = _sequence(b), b.choose("hidden", [2, 3])
    options = drawn_options(b, num_layers=[2], bias=[False], batch_first=[True], bidirectional=[True])
    options |= drawn_options(b, nonlinearity=["relu"]) if name == "RNN" else {}
    options |= {"proj_size": b.choose("proj_size", [OMIT] * 4 + [1])} if name == "LSTM" else {}
    directions, width = 1 + (options["bidirectional"] is True), given(options.get("proj_size", OMIT), hidden)
    batch = x.shape[:1] if options["batch_first"] is True else x.shape[1:2]
    state = (directions * given(options["num_layers"], 1), *batch * (x.rank == 3))
    given_state: Any = []
    if b.choose("initial_state", [False, True]):
        parts = [b.shaped((*state, size), x.dtype, 0.2) for size in (width, *[hidden] * (name == "LSTM"))]
        given_state = [tuple(parts)] if name == "LSTM" else parts
    code = layer_call(b.layer(constructor(name, x.shape[-1], hidden, **options), x.dtype), x, *given_state)
    outputs, last = Type(with_dim(x.shape, -1, directions * width), x.dtype), Type((*state, width), x.dtype)
    if name != "LSTM":
        b.emit(code, outputs, last, contiguous=False)
    elif b.choose("last_state", [False, False, True]):
        b.emit(indexed(code, 1), last, Type((*state, hidden), x.dtype), contiguous=False)
    else:
        b.emit(indexed(code, 0), outputs, contiguous=False)


@rules("RNNCell GRUCell LSTMCell", "recurrent", "rnn_tanh_cell gru_cell lstm_cell", weight=0.1, data_sized=False)
def _cell(b: Builder, name: str) -> None:
    x, hidden, count = _sequence(b, (1, 2)), b.choose("hidden", [2, 3]), 1 + (name == "LSTMCell")
    shape = with_dim(x.shape, -1, hidden)
    state: Any = [b.shaped(shape, x.dtype, 0.2) for _ in range(count * b.choose("initial_state", [0, 1]))]
    layer = b.layer(constructor(name, x.shape[-1], hidden, **drawn_options(b, bias=[False])), x.dtype)
    code = layer_call(layer, x, *([tuple(state)] if len(state) == 2 else state))
    # Without a batch, it gives views of what it has computed with one.
    b.emit(code, *[Type(shape, x.dtype)] * count, contiguous=False)


def _heads(b: Builder, x: Value) -> int:
    return b.choose("heads", [count for count in (1, 2, x.shape[-1]) if x.shape[-1] % count == 0])


@rules(
    "MultiheadAttention",
    "attention",
    "multi_head_attention_forward _native_multi_head_attention",
    weight=0.5,
    data_sized=False,
)
def _attention(b: Builder, name: str) -> None:
    query = _sequence(b)
    options = drawn_options(b, bias=[False], batch_first=[True])
    options |= {key: b.choose(key, [OMIT] * 5 + [True]) for key in ("add_bias_kv", "add_zero_attn")}
    at = int(query.rank == 3 and options["batch_first"] is True)
    key = query if b.choose("on_itself", [True, False]) else b.shaped(with_dim(query.shape, at, 3), query.dtype, 0.2)
    masks = b.choose("masked", [False, False, True])
    mask = b.shaped((query.shape[at], key.shape[at]), query.dtype) if masks else OMIT
    layer = b.layer(constructor(name, query.shape[-1], _heads(b, query), **options), query.dtype)
    if b.choose("need_weights", [False, True]):
        seen = key.shape[at] + (options["add_bias_kv"] is True) + (options["add_zero_attn"] is True)
        weights = Type((*[query.shape[1 - at]] * (query.rank == 3), query.shape[at], seen), query.dtype)
        b.emit(layer_call(layer, query, key, key, attn_mask=mask), like(query), weights, contiguous=False)
    else:
        code = layer_call(layer, query, key, key, need_weights=False, attn_mask=mask)
        b.emit(indexed(code, 0), like(query), contiguous=False)


@rules("TransformerEncoderLayer TransformerDecoderLayer", "attention", weight=0.05, data_sized=False)
def _transformer(b: Builder, name: str) -> None:
    x = _sequence(b, (3, 3))
    memory = [b.shaped(x.shape, x.dtype, 0.2)] if "Decoder" in name else []
    options = drawn_options(b, activation=["gelu"], batch_first=[True], norm_first=[True])
    layer = b.layer(constructor(name, x.shape[-1], _heads(b, x), 4, dropout=0.0, **options), x.dtype)
    b.emit(layer_call(layer, x, *memory), like(x), contiguous=False)


@rules("Bilinear", "product", "_trilinear", **_COSTLY)
def _bilinear(b: Builder, name: str) -> None:
    x, out = _sequence(b, (1, 3)), b.choose("out", [2, 3])
    y = b.shaped(with_dim(x.shape, -1, b.choose("width", [x.shape[-1], 2])), x.dtype, 0.2)
    layer = b.layer(constructor(name, x.shape[-1], y.shape[-1], out, **drawn_options(b, bias=[False])), x.dtype)
    b.emit(layer_call(layer, x, y), Type(with_dim(x.shape, -1, out), x.dtype), contiguous=False)


@rules("CosineSimilarity", "reduction", "cosine_similarity", weight=0.15, data_sized=False)
def _cosine(b: Builder, name: str) -> None:
    x = b.tensor(dt.WIDE, (1, 4))
    y, dim = b.shaped(x.shape, x.dtype), b.dim(x)
    code = layer_call(b.layer(constructor(name, dim), x.dtype), x, y)
    b.emit(code, Type(with_dim(x.shape, dim), x.dtype), contiguous=False)


@rules("MSELoss L1Loss CrossEntropyLoss BCEWithLogitsLoss", "reduction", weight=0.1, data_sized=False)
def _loss(b: Builder, name: str) -> None:
    by_class = name == "CrossEntropyLoss"
    x = b.tensor(dt.WIDE, (2, 3), static=[1])
    b.nonempty(x)
    target = b.special(with_dim(x.shape, 1), "int64", x.shape[1]) if by_class else b.shaped(x.shape, x.dtype)
    options = drawn_options(b, reduction=["sum", "none"])
    options |= drawn_options(b, label_smoothing=[0.1]) if by_class else {}
    code = layer_call(b.layer(constructor(name, **options), x.dtype), x, target)
    b.emit(code, Type(target.shape if options["reduction"] == "none" else (), x.dtype), contiguous=False)
