"""Matrix products and attention."""

from fxgen.grow.builder import Builder, Value
from fxgen.ops.spelling import absent, call, function, infix, rules
from fxgen.program import dtypes as dt
from fxgen.program.expressions import OMIT
from fxgen.program.records import Type
from fxgen.program.sizes import Shape, is_static


def _dtypes(b: Builder) -> tuple[str, ...]:
    """Only the CPU multiplies integer matrices."""
    return (*dt.FLOATS, *dt.COMPLEX, *("int64", "int32") * (b.settings.device == "cpu"))


def _right_factor(b: Builder, x: Value, lead: Shape) -> Value:
    """A matrix that `x` can multiply, with these leading sizes."""
    head = (*lead, x.shape[-1])
    return b.pick(
        lambda y: not y.scalar and y.dtype == x.dtype and y.shape[:-1] == head,
        lambda: b.fresh((*head, b.rng.choice([b.size(), x.shape[-1]])), x.dtype, 0.5),
        0.6,
    )


@rules("matmul", "product", "mm bmm", weight=4)
def _matmul(b: Builder, name: str) -> None:
    x = b.tensor(_dtypes(b), (1, 4))
    right = b.choose("right", ["matrix"] * 4 + ["vector"] + ["batch"] * 3 * (x.rank > 2))
    if right == "vector":
        y, shape = b.shaped(x.shape[-1:], x.dtype), x.shape[:-1]
    else:
        y = _right_factor(b, x, x.shape[:-2] if right == "batch" else ())
        shape = (*x.shape[:-1], y.shape[-1])
    b.emit(infix("matmul", x, y) if b.choose("infix", [True, False]) else call(b, name, x, y), Type(shape, x.dtype))


@rules("mm bmm", "product", weight=2)
def _mm(b: Builder, name: str) -> None:
    x = b.tensor(_dtypes(b), 2 if name == "mm" else 3)
    y = _right_factor(b, x, x.shape[:-2])
    b.emit(call(b, name, x, y), Type((*x.shape[:-1], y.shape[-1]), x.dtype), contiguous=True)


@rules("addmm baddbmm", "product")
def _addmm(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS, 2 if name == "addmm" else 3)
    y = _right_factor(b, x, x.shape[:-2])
    b.require(x.shape[-1], 1)
    shape = (*x.shape[:-1], y.shape[-1])
    bias = b.shaped(b.choose("bias", [shape[-1:], shape]), x.dtype)
    beta, alpha = b.choose("beta", [OMIT, OMIT, OMIT, 0.5, 0, 2]), b.choose("alpha", [OMIT, OMIT, OMIT, 2, 0.5])
    b.emit(call(b, name, bias, x, y, beta=beta, alpha=alpha), Type(shape, x.dtype))


@rules("mv dot", "product", weight=0.5)
def _with_vector(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS, 2 if name == "mv" else 1)
    b.emit(call(b, name, x, b.shaped(x.shape[-1:], x.dtype)), Type(x.shape[:-1], x.dtype))


@rules("outer", "product", weight=0.5)
def _outer(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS, 1)
    y = b.tensor((x.dtype,), 1)
    b.emit(call(b, name, x, y), Type(x.shape + y.shape, x.dtype))


_EQUATIONS = {
    1: ["i,i->", "i,j->ij", "i,ij->j"],
    2: ["ij,jk->ik", "ij->ji", "ij,kj->ik", "ij,ij->i", "ij,j->i", "ij->j", "ij,jk,kl->il"],
    3: ["bij,bjk->bik", "bij,jk->bik", "bij,bkj->bik", "bij->bji"],
}


@rules("einsum", "product", "bmm", weight=1.5)
def _einsum(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS, (1, 3))
    equation = b.choose("equation", _EQUATIONS[x.rank])
    terms, _, result = equation.partition("->")
    first, *others = terms.split(",")
    size = dict(zip(first, x.shape))
    size |= {letter: b.choose(letter, [2, 3]) for letter in dict.fromkeys("".join(others)) if letter not in size}
    operands = [x] + [b.shaped(tuple(size[letter] for letter in term), x.dtype) for term in others]
    code = function("torch.einsum", equation, *operands)
    shape = tuple(size[letter] for letter in result)
    b.emit(code, Type(shape, x.dtype), view_of=None if others else x, contiguous=False, writable=not others)


@rules("linear", "product", "addmm mm t permute", weight=4)
def _linear(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS, (1, 4), static=[-1])
    weight = b.pick(
        lambda w: not w.scalar and w.dtype == x.dtype and w.shape[1:] == x.shape[-1:],
        lambda: b.fresh((b.rng.choice([2, 3, 4, x.shape[-1]]), x.shape[-1]), x.dtype, 0.85),
        0.25,
    )
    bias = b.shaped(weight.shape[:1], x.dtype, 0.9, 0.1) if b.choose("bias", [False, True, True]) else absent(b)
    b.emit(call(b, name, x, weight, forms="F", bias=bias), Type((*x.shape[:-1], weight.shape[0]), x.dtype))


def _key(b: Builder, query: Value) -> Value:
    """It may be of another length than the query, and have half as many heads."""
    *lead, length, width = query.shape
    grouped = query.rank == 4 and is_static(lead[1]) and lead[1] % 2 == 0
    leads = [tuple(lead), (lead[0], lead[1] // 2)] if grouped else [tuple(lead)]
    return b.pick(
        lambda key: not key.scalar and key.dtype == query.dtype and key.shape[:-2] in leads and key.shape[-1] == width,
        lambda: b.fresh(
            (*b.rng.choice(leads[:1] * 3 + leads), b.rng.choice([length, length, 3]), width), query.dtype, 0.4
        ),
        0.5,
    )


@rules("scaled_dot_product_attention", "attention", weight=1.5)
def _attention(b: Builder, name: str) -> None:
    query = b.tensor(dt.FLOATS, (3, 4), static=[-1])
    key = _key(b, query)
    value = b.shaped(key.shape, query.dtype)
    b.nonempty(query, key)
    masking = b.choose("masking", ["none", "causal", "additive", "boolean"])
    mask_dtype = {"additive": query.dtype, "boolean": "bool"}.get(masking)
    options = {
        "attn_mask": b.shaped((query.shape[-2], key.shape[-2]), mask_dtype) if mask_dtype else absent(b),
        "is_causal": masking == "causal" or OMIT,
        "scale": b.choose("scale", [OMIT, 0.5]),
        "enable_gqa": key.shape[:-2] != query.shape[:-2] or OMIT,
    }
    b.emit(function(f"F.{name}", query, key, value, **options), Type(query.shape, query.dtype), contiguous=False)
