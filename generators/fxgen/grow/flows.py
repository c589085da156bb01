"""Idioms that send what a program computes about sizes and positions into ordinary operators."""

from fxgen.grow.builder import Misfit, Value
from fxgen.grow.chooser import RulePicker
from fxgen.program.sizes import with_dim

_TRIES = 6
_RARE = 0.25  # a weight. Rules below it, such as those of unusual layers, would crowd out the others
_READERS = ("index", "index_select", "gather", "embedding")
_UPDATERS = ("index_add", "index_put", "index_copy", "index_fill", "scatter_add", "scatter", "index_put_")


def onwards(g: RulePicker, x: Value, count: int) -> None:
    """Operators on `x`, or on what came of it. Any operator is as likely as another, unless there is a focus."""
    b = g.builder
    names = [name for name, rule in b.settings.rules.items() if rule.data_sized and rule.weight > _RARE]
    first = x
    for _ in range(count * _TRIES * bool(names)):
        try:
            results = b.apply(
                g.op() if g.focused and g.rng.random() < 0.5 else g.rng.choice(names), x, from_operand=True
            )
        except Misfit:
            continue
        if x.id not in b.steps[-1].reads and b.steps[-1].writes is None:
            b.undo()
        elif (count := count - 1) == 0:
            return
        else:
            x = next((y for y in results if y.rank and y.data_sized == first.data_sized and y.dtype == x.dtype), x)


def data_size(g: RulePicker) -> None:
    """A tensor whose size depends on data, then operators on it."""
    b, roll = g.builder, g.rng.random()
    if roll < 0.3:
        (x,) = b.apply(g.among(["masked_select", "nonzero"]))
    else:
        whole = b.fresh(tuple(b.size() for _ in range(g.rng.choice([1, 2, 2, 3, 3, 4]))), b.dtype(), 0)
        if roll < 0.45:
            (x,) = b.apply("slice_by_size", *b.apply("item"), whole, dim=0)
        else:
            (x,) = b.apply("masked_select", whole, way="rows")
    # Some more rows make the size compound, and let in the operators that need an element.
    if x.rank and g.rng.random() < 0.6:
        (x,) = b.apply("cat", x, b.fresh(with_dim(x.shape, 0, g.rng.choice([1, 2, 3])), x.dtype, 0.3), dim=0, others=1)
    onwards(g, x, g.rng.choice([1, 2, 3, 4, 5]))


def scalar(g: RulePicker) -> None:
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


def _positions(g: RulePicker) -> Value:
    b = g.builder
    name = g.among(["nonzero", "nonzero", "randperm", "arange", "argsort", "argmax"])
    if name == "nonzero":
        (found,) = b.apply(name, b.fresh((b.size(),), "bool", 0), controlled=False)
        return b.apply("select", found, subscript=True, dim=1, index=0)[0]
    source = b.fresh((b.size(),) * (1 + (name == "argmax")), b.dtype(), 0)
    (index,) = b.apply(name, *[source] * name.startswith("arg"), extent="one", dtype="int64")
    return b.apply("slice", index)[0] if g.rng.random() < 0.3 else index


def positions(g: RulePicker) -> None:
    """Indices that the program computes, and a read or an update with them."""
    b, index = g.builder, _positions(g)
    if index.limit is None:
        raise Misfit
    name, dtype = g.among(_READERS + _UPDATERS), b.dtype()
    rest = () if name.startswith(("gather", "scatter")) else (b.size(),) * g.rng.randint(name == "embedding", 1)
    room = index.limit + g.rng.choice([0, 0, 2])
    x, source = b.fresh((room, *rest), dtype, 0.2), None
    if name in _UPDATERS and index.data_sized:
        (source,) = b.apply("index", b.fresh(with_dim(x.shape, 0, index.limit), dtype, 0), index, dim=0)
    b.apply(name, x, index, source, dim=0)
