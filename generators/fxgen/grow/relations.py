"""Idioms on the numbers that a program reads from its inputs' sizes and from data: checks on them, and new sizes."""

from contextlib import suppress

from fxgen.grow import flows
from fxgen.grow.builder import Misfit, Value
from fxgen.grow.chooser import RulePicker
from fxgen.program.sizes import is_static, lowest

_TRIES = 4
_USES = ("slice_by_size",) * 4 + ("sized_constructor",) * 3 + ("pad_by_size", "expand_by_size", "repeat_by_size")


def _input_size(g: RulePicker, other: Value | None = None) -> Value:
    """A symbolic size of an input, if the program has such; and not the one that `other` is."""
    b = g.builder
    sizes = [size for size in b.size_pool if not is_static(size) and not (other and size == other.expr)]
    size = g.rng.choice(sizes or b.size_pool)
    inputs = [x for x in b.pool if x.id in b.leaves and size in x.shape]
    if inputs and g.rng.random() < 0.6:
        x = g.rng.choice(inputs)
    else:
        shape = [b.size() for _ in range(g.rng.choice([0, 0, 1, 2]))]
        shape.insert(g.rng.randint(0, len(shape)), size)
        x = b.fresh(tuple(shape), b.dtype(), 0)
    return b.apply("size", x, dim=x.shape.index(size))[0]


def _from_data(g: RulePicker, other: Value | None = None) -> Value:
    b = g.builder
    if g.rng.random() < 0.25:
        return b.apply("size", *b.apply("nonzero", controlled=True), dim=0)[0]
    return b.apply("item", kind=g.rng.choice(["int", "int", "signed"]))[0]


def _float(g: RulePicker, other: Value | None = None) -> Value:
    return g.builder.apply("item", kind="float")[0]


def checked(g: RulePicker) -> None:
    """One or two numbers, checks on them, and a use of each, which keeps it in the graph."""
    b = g.builder
    sources = g.rng.choice([(_input_size,), (_input_size,) * 2, (_input_size, _from_data), (_from_data,) * 2])
    if (roll := g.rng.random()) < 0.04:
        b.apply("cond", way="checked")
        return
    sources = (_float,) if roll < 0.14 else sources
    numbers: list[Value] = []
    for source in sources:
        numbers.append(source(g, *numbers))
    if g.rng.random() < 0.15 and numbers[0].dtype == "int":
        numbers[0] = b.apply("size_arithmetic", *numbers)[0]
    for turn in range(g.rng.choice([1, 2, 2, 3])):
        g.rng.shuffle(numbers)
        relates = len(numbers) > 1 and (turn == 0 or g.rng.random() < 0.3)
        for _ in range(_TRIES):  # the example must pass it
            with suppress(Misfit):
                b.apply("check", *numbers, relates=relates)
                break
    for number in numbers:
        # A constructor is the cheaper to capture, but takes no number that may be negative.
        is_count = number.dtype == "int" and lowest(number.expr, {}) >= 0 and g.rng.random() < 0.8
        b.apply("sized_constructor" if is_count else "scale_by_size", number)


def computed(g: RulePicker) -> None:
    """A size that is worked out from others, a tensor of that size, and operators on it."""
    b = g.builder
    source = _from_data if b.settings.data_dependent and g.rng.random() < 0.2 else _input_size
    numbers = [source(g)]
    if g.rng.random() < 0.4:
        numbers.append(_input_size(g, numbers[0]))
    for _ in range(g.rng.choice([0, 1, 1, 1, 1, 2])):
        numbers = [*b.apply("size_arithmetic", *numbers), *numbers[1:]]
    (x,) = b.apply(g.among(_USES), numbers[0])
    flows.onwards(g, x, g.rng.choice([0, 0, 1, 2]))
