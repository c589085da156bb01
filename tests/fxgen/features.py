"""What a generated program contains, read from its data and its module."""

import re

from hypothesis import Phase, given, settings

from fxgen.program.rendering import classes
from fxgen.program.sizes import is_static


def _kind(kind):
    return lambda program: any(leaf.kind == kind for leaf in program.leaves)


def _op(*names):
    return lambda program: any(step.op in names for step in program.steps)


def _sizes(program):
    return [size for kind in program.types().values() for size in kind.shape or () if not is_static(size)]


def _shares_weights(program):
    module = program.module()
    state = [*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)]
    direct = [id(value) for name, value in state if "layer" not in name]
    return len(set(direct)) < len(direct)


def _shares_modules(program):
    layers = [leaf.id for leaf in program.leaves if leaf.kind == "layer"]
    return any(sum(layer in step.reads for step in program.steps) > 1 for layer in layers)


def _weights_only(program):
    weights = {leaf.id for leaf in program.leaves if leaf.kind != "input"}
    return any(step.reads and weights.issuperset(step.reads) and step.writes is None for step in program.steps)


FEATURES = {
    "nested modules": lambda program: any(step.scope for step in program.steps),
    "parameters": _kind("parameter"),
    "buffers": _kind("buffer"),
    "constants": _kind("constant"),
    "shared weights": _shares_weights,
    "shared modules": _shares_modules,
    "weight-only subgraphs": _weights_only,
    "in-place operators": lambda program: any(step.writes is not None for step in program.steps),
    "writes through views": lambda program: any(s.writes not in (None, *s.reads) for s in program.steps),
    "training mode": lambda program: program.training,
    "eval mode": lambda program: not program.training,
    "keyword inputs": lambda program: bool(program.example().kwargs),
    "tuple outputs": lambda program: program.container == "tuple" and len(program.outputs) > 1,
    "dict outputs": lambda program: program.container == "dict",
    "symbolic sizes": lambda program: bool(_sizes(program)),
    "compound sizes": lambda program: any(not size.is_Symbol for size in _sizes(program)),
    "size arithmetic": _op("size_arithmetic"),
    "item": _op("item"),
    "nonzero": _op("nonzero"),
    "masks": _op("masked_select"),
    "checks": _op("check"),
    "random operators": lambda program: bool(
        re.search("rand|ropout(?!_backward|=0.0)|bernoulli", classes(program, "cpu"))
    ),
}


def live_share(program):
    """The share of operators that reach an output, or write state. A check is not counted as either."""
    state = {leaf.id for leaf in program.leaves}
    live, count = set(program.outputs), 0
    for step in reversed(program.steps):
        if live.intersection(step.ids) or step.writes in live | state:
            live.update(step.reads)
            count += 1
    return count / len(program)


def sample(strategy, count):
    drawn = []

    @settings(max_examples=count, derandomize=True, phases=[Phase.generate])
    @given(strategy)
    def collect(value):
        drawn.append(value)

    collect()
    return drawn
