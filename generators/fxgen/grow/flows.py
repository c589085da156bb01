"""Idioms that send what a program computes about sizes and positions into ordinary operators."""

from fxgen.grow.builder import Misfit, Value
from fxgen.grow.chooser import Chooser
from fxgen.program.sizes import with_dim

# Families whose operators must reason about a size. Pointwise ones meet such tensors in the other idioms.
_SHAPING = (
    "reshape", "permutation", "expansion", "slicing", "joining", "gathering", "scattering", "rearranging",
    "constructor", "product", "scan", "softmax",
)  # fmt: skip
_READERS = ("index", "index_select", "gather", "embedding")
_UPDATERS = ("index_add", "index_put", "index_copy", "index_fill", "scatter_add", "scatter", "index_put_")


def data_size(g: Chooser) -> None:
    """A tensor whose size depends on data, then operators on it."""
    b = g.builder
    (x,) = b.apply(g.among(["masked_select", "masked_select", "nonzero"]), way=g.rng.choice(["rows", "rows", ""]))
    shaping = [name for family in _SHAPING for name in g.family(family) if b.settings.rules[name].data_sized]
    for _ in range(g.rng.choice([1, 2, 2])):
        x = next((y for y in b.apply(g.among(shaping), x, from_operand=True) if y.data_sized), x)


def scalar(g: Chooser) -> None:
    """A number from a size or from data, as an argument."""
    b = g.builder
    x = None
    if b.settings.data_dependent and g.rng.random() < 0.5:
        (n,) = b.apply("item", kind="int")
    else:
        (n,) = b.apply("size")
        x = b.value(b.steps[-1].operands[0])
    if g.rng.random() < 0.3:
        (n,) = b.apply("size_arithmetic", n)
    b.apply(g.among(g.family("sized")), n, x)


def pull(main_ops: frozenset[str]) -> float:
    """How many times likelier `positions` is under this focus."""
    return 6 if main_ops.intersection((*_READERS, *_UPDATERS, "randperm")) else 1


def _positions(g: Chooser) -> Value:
    b = g.builder
    name = g.among(["nonzero", "nonzero", "randperm", "arange", "argsort", "argmax"])
    if name == "nonzero":
        (found,) = b.apply(name, b.fresh((b.size(),), "bool", 0), controlled=False)
        return b.apply("select", found, subscript=True, dim=1, index=0)[0]
    source = b.fresh((b.size(),) * (1 + (name == "argmax")), b.dtype(b.settings.dtypes), 0)
    (index,) = b.apply(name, *[source] * name.startswith("arg"), extent="one", dtype="int64")
    return b.apply("slice", index)[0] if g.rng.random() < 0.3 else index


def positions(g: Chooser) -> None:
    """Indices that the program computes, and a read or an update with them."""
    b, index = g.builder, _positions(g)
    if index.limit is None:
        raise Misfit
    name, dtype = g.among(_READERS + _UPDATERS), b.dtype(b.settings.dtypes)
    rest = () if name.startswith(("gather", "scatter")) else (b.size(),) * g.rng.randint(name == "embedding", 1)
    room = index.limit + g.rng.choice([0, 0, 2])
    x, source = b.fresh((room, *rest), dtype, 0.2), None
    if name in _UPDATERS and index.data_sized:
        (source,) = b.apply("index", b.fresh(with_dim(x.shape, 0, index.limit), dtype, 0), index, dim=0)
    b.apply(name, x, index, source, dim=0)
