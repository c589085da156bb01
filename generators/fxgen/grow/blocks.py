"""The blocks of today's models, as people write them by hand, and near misses of them."""

from collections.abc import Callable
from typing import Any

from fxgen.grow.builder import Misfit, Value
from fxgen.grow.chooser import RulePicker
from fxgen.program import dtypes as dt
from fxgen.program.expressions import OMIT
from fxgen.program.sizes import Shape, is_static

# What a block means when it says nothing about these.
_PLAIN = {
    "alpha": OMIT, "dtype": OMIT, "rounding_mode": OMIT, "swapped": False, "reflected": False, "may_repeat": False,
    "from_operand": False, "stride": OMIT, "dilation": OMIT, "largest": OMIT,
}  # fmt: skip
_SLIPS = (0, 0, 0, 0.08, 0.2)  # for each block, the chance that a step of it goes wrong
_CUSTOM_WRITES = "custom_write"


class Writer:
    """Applies a block's steps. Now and then one slips: another operator, argument or operand."""

    def __init__(self, chooser: RulePicker) -> None:
        self.chooser, self.builder, self.rng = chooser, chooser.builder, chooser.rng
        self.slips = self.rng.choice(_SLIPS)
        self.dtype = self.builder.dtype(dt.FLOATS)
        if self.dtype not in self.builder.settings.dtypes:
            raise Misfit

    def all(self, names: str, *operands: Value | None, **hints: Any) -> list[Value]:
        """The results of one of the operators in `names`, which "|" separates."""
        b, name = self.builder, self.chooser.among(names.split("|"))
        if "scalar" in hints:
            b.scalars = [*b.scalars, hints["scalar"]]
        hints = _PLAIN | {"with_scalar": "scalar" in hints} | hints
        if self.rng.random() < self.slips:
            slip = self.rng.choice(["operator", "arguments", "arguments", "order", "operand"])
            name = self.chooser.relative(name) if slip == "operator" else name
            hints = {key: value for key, value in hints.items() if slip != "arguments" or self.maybe()}
            operands = {"order": operands[::-1], "operand": (*operands[:-1], None)}.get(slip, operands)
        return b.apply(name, *operands, **hints)

    def __call__(self, names: str, *operands: Value | None, **hints: Any) -> Value:
        results = self.all(names, *operands, **hints)
        if not results or results[0].scalar:
            raise Misfit
        return results[0]

    def maybe(self, chance: float = 0.5) -> bool:
        return self.rng.random() < chance

    def input(self, *shape: Any) -> Value:
        return self.builder.fresh(shape, self.dtype, 0, kind="input")

    def weight(self, shape: Shape, kind: str = "parameter", dtype: str | None = None) -> Value:
        return self.builder.fresh(tuple(map(self.builder.example, shape)), dtype or self.dtype, 1, kind=kind)

    def batch(self) -> Any:
        size = self.builder.size()
        return size if self.builder.example(size) > 0 else 2

    def hidden(self, rank: int | None = None) -> Value:
        """Activations with features last: the latest value if it will do, so that blocks stack."""
        for x in self.builder.pool[-1:]:
            ranked = x.rank == rank if rank else x.rank in (2, 3)
            if ranked and x.dtype in dt.FLOATS and not x.data_sized and is_static(x.shape[-1]) and x.shape[-1] > 1:
                self.dtype = x.dtype
                return x
        tokens = [self.rng.choice([2, 3, 4])] * ((rank or self.rng.choice([2, 3])) - 2)
        return self.input(self.batch(), *tokens, self.rng.choice([4, 4, 6, 8]))

    def project(self, x: Value, width: int, bias: bool = False) -> Value:
        if not x.rank:
            raise Misfit
        name = self.chooser.among(["Linear", "linear", "linear", "matmul"])
        if name == "Linear":
            return self(name, x, width=width, bias=OMIT if bias else False)
        shape = (width, x.shape[-1]) if name == "linear" else (x.shape[-1], width)
        return self(name, x, self.weight(shape, dtype=x.dtype), bias=bias, right="matrix")

    def halves(self, x: Value) -> list[Value]:
        if not x.rank or not is_static(x.shape[-1]):
            raise Misfit
        if self.maybe():
            return self.several(2, "chunk", x, pieces=2, dim=-1)
        half = x.shape[-1] // 2
        return [
            self("slice", x, dim=x.rank - 1, usual=True, bounds=cut) for cut in ((None, half, None), (half, None, None))
        ]

    def several(self, count: int, names: str, *operands: Value, **hints: Any) -> list[Value]:
        results = self.all(names, *operands, **hints)
        if len(results) != count:
            raise Misfit
        return results


def rms_norm(w: Writer) -> None:
    x = w.hidden()
    if w.maybe(0.3):
        x = w("add", x, w.input(*x.shape))  # the residual, which is often fused in
    narrow = x.dtype
    casts = narrow not in dt.WIDE or w.maybe(0.2)
    x = w("to", x, dtype="float32") if casts else x
    squares = w("pow|pow|pow|square", x, scalar=2) if w.maybe(0.85) else w("mul", x, x)
    variance = w("mean", squares, extent=w.rng.choice(["one", "list"]), dim=-1, pair=False, keepdim=True)
    variance = w("add", variance, scalar=w.rng.choice([1e-6, 1e-5, 0.1]))
    x = w("mul", x, w("rsqrt", variance)) if w.maybe(0.8) else w("div", x, w("sqrt", variance))
    x = w("to", x, dtype=narrow) if casts else x
    gain = w.weight(x.shape[-1:], dtype=narrow)
    gain = w("add", gain, scalar=1.0) if w.maybe(0.15) else gain
    w("mul", *w.rng.sample([gain, x], 2))


def gated_unit(w: Writer) -> None:
    """SwiGLU and its relatives."""
    x, width = w.hidden(), w.rng.choice([2, 3, 4])
    if w.maybe():
        gate, up = w.project(x, width), w.project(x, width)
    else:
        gate, up = w.halves(w.project(x, 2 * width) if w.maybe() or x.shape[-1] % 2 else x)
    active = w("mul", gate, w("sigmoid", gate)) if w.maybe(0.25) else w("silu|silu|SiLU|gelu", gate, inplace=False)
    product = w("mul", active, up)
    if w.maybe():
        w.project(product, x.shape[-1])


def _heads(w: Writer, count: int = 2, length: int = 3, width: int = 4, batch: Any = None) -> Value:
    return w.input(w.batch() if batch is None else batch, count, length, width)


def rotary(w: Writer) -> None:
    query = _heads(w, length=w.rng.choice([2, 3, 4]))
    split, (length, width) = w.maybe(0.35), query.shape[-2:]
    table = (length, width // 2 if split else width)
    if w.maybe():
        angles = w.weight(table, "buffer")
        cos, sin = w("cos", angles), w("sin", angles)
    else:
        cos, sin = w.weight(table, "buffer"), w.weight(table, "buffer")
    for x in [query] + [w.input(*query.shape)] * w.maybe(0.3):
        interleaved = split and w.maybe()
        cuts = ((None, None, 2), (1, None, 2))
        low, high = [w("slice", x, dim=3, usual=True, bounds=cut) for cut in cuts] if interleaved else w.halves(x)
        if not split:
            rotated = w("cat", w("neg", high), low, dim=-1, others=1)
            w("add", w("mul", x, cos), w("mul", rotated, sin))
            continue
        first = w("sub", w("mul", low, cos), w("mul", high, sin))
        second = w("add", w("mul", high, cos), w("mul", low, sin))
        joined = w("stack" if interleaved else "cat", first, second, dim=-1, others=1)
        if interleaved:
            w("flatten", joined, start_dim=-2, end_dim=OMIT)


def _repeated_heads(w: Writer, x: Value) -> Value:
    if w.maybe(0.4):
        return w("repeat_interleave", x, dim=1, count=2)
    spread = w("expand", w("unsqueeze", x, dim=2), grown=2, lead=())
    return w("reshape", spread, way="merge", at=1, inferred=None)


def _causal_mask(w: Writer, scores: Shape, keep: str) -> Value:
    ones = w("ones", shape=tuple(map(w.builder.example, scores)), dtype="bool")
    return w(keep, ones, diagonal=1 if keep == "triu" else OMIT)


def _masked(w: Writer, scores: Value) -> Value:
    way = w.rng.choice(["none", "added", "causal", "given"])
    if way == "added":
        return w("add", scores, w.input(*scores.shape[-2:]))
    if way == "none":
        return scores
    given = way == "given"
    mask = w.builder.fresh(scores.shape[-2:], "bool", 0.3) if given else _causal_mask(w, scores.shape[-2:], "triu")
    return w("masked_fill", scores, mask, infinite=True)


def _attend(w: Writer, query: Value, key: Value, value: Value) -> Value:
    if not query.rank == key.rank == value.rank == 4:
        raise Misfit
    fused = w.chooser.among(["softmax", "scaled_dot_product_attention"]) != "softmax"
    if key.shape[1] != query.shape[1] and not (fused and w.maybe()):
        key, value = _repeated_heads(w, key), _repeated_heads(w, value)
    if fused:
        mask = _causal_mask(w, (query.shape[2], *key.shape[2:3]), "tril") if w.maybe(0.2) else None
        return w("scaled_dot_product_attention", query, key, value, mask, **({"masking": "boolean"} if mask else {}))
    root, early = max(w.builder.example(query.shape[-1]), 1) ** 0.5, w.maybe(0.2)
    query = w("mul", query, scalar=1 / root) if early else query
    scores = w("matmul", query, w("transpose", key, dim0=-2, dim1=-1), right="batch")
    if not early:
        scores = w("div", scores, scalar=root) if w.maybe() else w("mul", scores, scalar=1 / root)
    upcast = w.maybe(0.25)
    weights = w("softmax", _masked(w, scores), dim=-1, dtype="float32" if upcast else OMIT)
    weights = w("to", weights, dtype=value.dtype) if upcast else weights
    if w.builder.settings.randomness and w.maybe(0.15):
        weights = w("dropout", weights)
    return w("matmul", weights, value, right="batch")


def attention(w: Writer) -> None:
    """With a mask or none, and sometimes with fewer heads for keys than for queries."""
    batch, length, heads = w.batch(), w.rng.choice([2, 3, 4]), w.rng.choice([2, 2, 4])
    shared, seen = 2, w.rng.choice([length, length, 5])
    key, value = _heads(w, shared, seen, batch=batch), _heads(w, shared, seen, batch=batch)
    mixed = _attend(w, _heads(w, heads, length, batch=batch), key, value)
    if w.maybe(0.4):
        w("reshape", w("transpose", mixed, dim0=1, dim1=2), way="merge", at=2)


def projections(w: Writer) -> None:
    """Queries, keys and values from three layers or from one, cut into heads."""
    x, bias = w.hidden(3), w.maybe()
    widths = w.rng.choice([(4, 4, 4), (4, 4, 4), (8, 4, 4)])
    if w.maybe(0.6):
        parts = [w.project(x, width, bias) for width in widths]
    else:
        parts = w.several(3, "split", w.project(x, sum(widths), bias), dim=-1, sections=list(widths))
    if w.maybe(0.3):
        return
    parts = [w("view|reshape" if part.contiguous else "reshape", part, head=2) for part in parts]
    parts = [w("transpose|permute", part, dim0=1, dim1=2, order=(0, 2, 1, 3)) for part in parts]
    if w.maybe(0.6):
        _attend(w, *parts)


def cache_update(w: Writer) -> None:
    """New keys, and sometimes values, go into a cache, which is then read."""
    b, length, start = w.builder, w.rng.choice([1, 2]), w.rng.choice([0, 1, 2])
    ways = ["cat", "slice_scatter", "index_copy"] + ["setitem", "index_copy_", "index_put_"] * b.settings.mutation
    way, kind, updated = w.chooser.among(ways), w.rng.choice(["buffer", "buffer", "input"]), []
    places = w("arange", shape=(length,)) if "index" in way and length > 1 else None
    for _ in range(w.rng.choice([1, 2])):
        cache, new = w.weight((2, 2, 4, 4), kind), _heads(w, length=length, batch=2)
        span = {"dim": 2, "usual": True, "bounds": (start, start + length, None), "by_slice": True, "way": "="}
        results = w.all(way, cache, *[places] * ("index" in way), new, others=1, **span)
        updated.append(results[0] if results else cache)
    query = _heads(w, length=length, batch=2)
    if len(updated) == 2:
        _attend(w, query, *updated)
    else:
        w("matmul", query, w("transpose", updated[0], dim0=-2, dim1=-1), right="batch")


def routing(w: Writer) -> None:
    """Each token goes to the experts that a gate scores highest."""
    b, x, experts = w.builder, w.hidden(2), w.rng.choice([3, 4])
    logits, late = w.project(x, experts), w.maybe(0.3)
    scores = logits if late else w("softmax|softmax|sigmoid", logits, dim=-1)
    gates, chosen = w.several(2, "topk", scores, k=2, dim=-1, with_indices=True)
    if late:
        gates = w("softmax", gates, dim=-1)
    elif w.maybe():
        gates = w("div", gates, w("sum", gates, extent="one", dim=-1, keepdim=True))
    way = w.rng.choice(["dense", "gathered"] + ["counted", "dispatched"] * b.settings.data_dependent)
    if way == "dense":
        w.project(w("scatter_add", w("zeros_like", scores), chosen, gates, dim=-1), x.shape[-1])
    elif way == "counted":
        w("sum", w("one_hot", chosen), extent="one", dim=1)
    elif way == "gathered":
        first = w("select", chosen, subscript=True, dim=1, index=0)
        matrices = w("index|index_select", w.weight((experts, x.shape[-1], 2), dtype=x.dtype), first, dim=0)
        w("mul", w("sum", w("bmm", w("unsqueeze", x, dim=1), matrices), extent="one", dim=1, keepdim=OMIT), gates)
    else:
        mine = w("any", w("eq", chosen, scalar=1), extent="one", dim=-1, keepdim=OMIT)
        rows = w("select", w("nonzero", mine, controlled=False), subscript=True, dim=1, index=0)
        answer = w.project(w("index|index_select", x, rows, dim=0), x.shape[-1])
        w("index_add", w("zeros_like", x), rows, answer, dim=0)


def custom_write(w: Writer) -> None:
    """An opaque kernel that writes, between reads of what it writes to."""
    x = w.hidden()
    target = w.rng.choice([lambda: w("zeros_like|clone", x), lambda: w.input(*x.shape)])()
    before = w("mul", target, scalar=2) if w.maybe() else x
    w.all("|".join(w.chooser.family(_CUSTOM_WRITES)), target, x)
    w("add", w("mul", target, scalar=2), before)


Block = Callable[[Writer], None]
