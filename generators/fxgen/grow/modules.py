"""Idioms on the module itself: stacks of layers, regions, and what happens to its inputs."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.grow.chooser import RulePicker
from fxgen.program import dtypes as dt
from fxgen.program import scopes, traits
from fxgen.program.classes import is_link
from fxgen.program.records import Leaf, Type

_SCATTERS = ("select_scatter", "slice_scatter", "index_put", "index_add", "scatter", "index_copy")


def stack(g: RulePicker) -> None:
    """Layers, each on the result of the one before."""
    b, rules = g.builder, g.builder.settings.rules
    usual = [g.rng.choice(["Linear", "Conv1d", "Conv2d"]), "BatchNorm1d", "BatchNorm2d", "ReLU", "Dropout", "LayerNorm"]
    results = b.apply(g.among(usual[:1] if usual[0] in rules and g.rng.random() < 0.6 else b.settings.layers))
    for _ in range(g.rng.choice([1, 2, 4, 6])):
        with suppress(Misfit):
            x, new = results[0], b.apply(g.among(usual if g.rng.random() < 0.6 else b.settings.layers), results[0])
            if x.id in b.steps[-1].reads:
                results = new
            else:
                b.undo()


def gather_layers(b: Builder) -> None:
    """Puts the steps that could be an nn.Sequential in one."""
    linked = [
        (at, at + 1)
        for at, (first, second) in enumerate(pairwise(b.steps))
        if is_link(first) and is_link(second) and first.scope == second.scope and first.ids[0] in second.reads
    ]
    for at in {at for pair in linked for at in pair}:
        b.steps[at] = replace(b.steps[at], scope=scopes.inside(b.steps[at].scope, scopes.SEQUENTIAL))


def region(g: RulePicker) -> None:
    """A few steps under no_grad, autocast or a checkpoint. Sometimes the first is repeated outside."""
    b, kind = g.builder, g.rng.choice(scopes.REGIONS)
    outer, b.scope = b.scope, scopes.inside(b.scope, kind)
    try:
        results = b.apply(g.among(sorted(scopes.LOWERED))) if kind == scopes.AUTOCAST else g.single()
        first = b.steps[-1]
        for _ in range(g.rng.choice([0, 1, 2])):
            results = g.single(*results[:1])
    finally:
        b.scope = outer
    if g.rng.random() < 0.3:
        b.apply(first.op, *map(b.values.get, first.operands), **dict(first.choices.items()))
    elif results:
        g.single(results[0])


def _overwrite(g: RulePicker, x: Value, source: Value | None = None) -> None:
    name = g.among(["copy_", "copy_", "add_"] if source else ["add_", "mul_", g.among(g.family("write"))])
    g.builder.apply(name, x, source, with_scalar=source is None, scalar=2)


def late_write(g: RulePicker) -> None:
    """A write to an input or a buffer after it has been read or scattered into, whose result is still in use."""
    b = g.builder
    read = {value for step in b.steps for value in step.value_reads}
    targets = [x for x in b.pool if x.id in b.leaves and x.id in read and x.writable]
    if targets and g.rng.random() < 0.4:
        _overwrite(g, g.rng.choice(targets))
        return
    shape = tuple(b.example(b.size()) or 2 for _ in range(g.rng.choice([1, 2, 2])))
    x = b.fresh(shape, b.dtype(dt.NUMBERS), 0, kind=g.rng.choice(["input", "buffer"]))
    scatters = g.rng.random() < 0.4
    result = next(iter(b.apply(g.among(_SCATTERS), x) if scatters else g.single(x)), x)
    if result.dtype in dt.FLOATS and not result.scalar and g.rng.random() < 0.7:
        # Backward then needs the value from before the write.
        weight = b.fresh(tuple(map(b.example, result.shape[-1:])), result.dtype, 1, kind="parameter")
        b.apply("mul", result, weight, with_scalar=False)
    _overwrite(g, x, result if scatters and g.rng.random() < 0.6 else None)
    if g.rng.random() < 0.5:
        g.single(g.rng.choice([x, result]))


def aliased_inputs(g: RulePicker) -> None:
    """Two inputs that share their memory: a read of one, perhaps a write to the other, and the read again."""
    b = g.builder
    kind = Type(tuple(b.size() for _ in range(g.rng.choice([1, 2, 2]))), b.dtype(dt.NUMBERS))
    first, second = (
        b.add_leaf(Leaf(b.new_id(), "input", kind, g.rng.randrange(99), traits=(traits.ALIASED,))) for _ in "xy"
    )
    g.single(first)
    step = b.steps[-1]
    if b.settings.mutation and g.rng.random() < 0.6:
        _overwrite(g, second)
        b.apply(step.op, *map(b.values.get, step.operands), **dict(step.choices.items()))
    else:
        b.apply(g.among(["add", "sub", "mul"]), first, second, with_scalar=False)
