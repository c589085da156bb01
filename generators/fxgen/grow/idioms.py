"""What optimisers look for, and its near misses. Uniformly random graphs rarely hold either.

An idiom applies a few operators with hints. Every hint may be dropped at random, which is what makes near misses.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from fxgen.grow import block_table, flows, modules, relations
from fxgen.grow.builder import ANY_OPERAND, Misfit, Value
from fxgen.grow.chooser import RulePicker
from fxgen.program import dtypes as dt
from fxgen.program.choices import NO_CHOICES, Choices, parse_choice
from fxgen.program.expressions import Spelling
from fxgen.program.records import WEIGHT_KINDS, Step

# Steps are separated by ";". Each is alternatives of one operator, then hints: a number is an earlier step's result
# (0 is the first step's operand), "_" is any operand, "=" repeats the previous step's choices, name=value sets one.
_PAIR = "with_scalar=False"
CHAINS = (
    # Inverse and composable pairs
    "exp; log 1", "log; exp 1", "sqrt; square|pow 1 scalar=2", "square|pow; sqrt 1", "neg; neg|abs|relu 1",
    "reciprocal; reciprocal|mul 1", "sqrt; reciprocal|div 1 reflected=True scalar=1", "mul; div 1 =", "div; mul 1 =",
    "add; sub 1 =", "sub; add 1 =", "unsqueeze; squeeze 1 =", "squeeze; unsqueeze 1 =", "to; type_as 1 0",
    "to; to 1; to 2", "to; add|mul|sum|relu|matmul 1; type_as 2 0", "view|reshape|flatten; view_as|reshape_as 1 0",
    "cat; split|chunk|slice|narrow 1 =", "split|chunk; cat * =", "unbind; stack * =", "stack; unbind|select 1 =",
    "cat; cat 1 =", "pad; slice 1", "quantize_per_tensor; dequantize_per_tensor 1 =",
    "dequantize_per_tensor; quantize_per_tensor 1 =", "dequantize_per_tensor|dequantize_per_channel; linear|mul _ 1",
    "transpose|permute|t; relu|neg|sigmoid|add|mul|softmax|sum 1; transpose|permute|t 2 =",
    "transpose|permute|t|slice|expand; contiguous|clone|reshape 1; view 2", "transpose|t; tril|triu 1; view 2",
    "eq|lt|gt|le|ge|ne; logical_not|bitwise_not 1", "gt|ge|lt; where 0 1", "logical_not; where _ 1",
    "expand; add|mul|sum 1", "select; mul|add 1; select_scatter 0 2 =", "slice; mul|add 1; slice_scatter 0 2 =",
    # Fusable chains
    "Conv2d|conv2d; BatchNorm2d|batch_norm 1", "Conv1d|conv1d|Linear|linear; BatchNorm1d|batch_norm 1",
    "Conv2d|conv2d|ConvTranspose2d; BatchNorm2d|batch_norm 1; relu|ReLU 2",
    "pad; conv2d|conv1d|max_pool2d|avg_pool2d 1",
    "conv2d|conv1d|linear|Linear|matmul; mul|add|relu|gelu|div 1", f"mm|matmul|bmm; add 1 {_PAIR}",
    f"t|transpose; matmul|mm _ 1; add 2 {_PAIR}", "t|transpose; matmul|mm 1", "linear|Linear; linear|Linear 1",
    "matmul|mm; matmul|mm 1", f"mul {_PAIR}; add 1 {_PAIR}", "mul|div with_scalar=True; einsum|matmul|sum|relu 1",
    "einsum|matmul|sum|mean; mul|div 1 with_scalar=True", "softmax; log 1", f"sigmoid; mul 0 1 {_PAIR}",
    f"exp; sum 1 extent='one' keepdim=True; div 1 2 {_PAIR}", "exp; sum 1; log 2", "exp; sub|add 1 scalar=1",
    "add with_scalar=True scalar=1; log 1", "sum; div 1 with_scalar=True", "sum|mean|amax; unsqueeze|squeeze 1 =",
    f"mean|amax|sum extent='one' keepdim=True; sub|div 0 1 {_PAIR}",
    f"pow scalar=2; mean 1 keepdim=True; add 2 with_scalar=True; rsqrt 3; mul 0 4 {_PAIR}",
    "transpose; matmul 0 1; div|mul 2 with_scalar=True; softmax 3 dim=-1; matmul 4 0", "masked_fill; softmax 1",
    "relu; clamp|clamp_max|minimum|max_pool2d 1", f"neg; add|sub _ 1 {_PAIR}",
    # Constants that invite simplification
    f"zeros_like|ones_like|full_like; add|mul|sub|div|maximum|where 0 1 {_PAIR}",
    f"zeros|ones|full|tensor; add|mul|sub|div|cat _ 1 {_PAIR}",
    "zeros|ones|full|arange; cumsum|cumprod|sum|prod|to|pow|permute|view 1",
    "zeros|ones|full; view|reshape|unsqueeze|expand|neg 1; view_dtype|to|sum 2",
    # Other representations
    "view_dtype; view_dtype|view|bitwise_and 1",
    "complex|polar|view_as_complex|rfft; mul|add|conj|neg 1; view_as_real|real|abs 2",
    "to dtype='float8_e4m3fn'; t|view|cat|to 1; to|scaled_mm 2",
    # Sizes
    "size; scale_by_size|sized_constructor 1", "size; size_arithmetic 1; scale_by_size|sized_constructor 2",
)  # fmt: skip
_SIZE_CHAINS = (CHAINS[-1], "size; size_arithmetic 1; check 2; sized_constructor|scale_by_size 2")
_DATA_CHAINS = (
    "item; sized_constructor|scale_by_size 1", "item; check 1; sized_constructor|scale_by_size 1",
    "item; check 1; check 1; scale_by_size 1", "item; check 1; check 1; check 1; sized_constructor|scale_by_size 1",
    "item; item; check 1; check 2; check 1; scale_by_size 2",
    "item; size_arithmetic 1; check 2; sized_constructor 2", "item; check 1",
    "item; item; check 1 2; scale_by_size 2", "size; item; check 2 1; scale_by_size 2",
    "nonzero controlled=True; size 1; check 2", "nonzero controlled=True; size 1; check 2; scale_by_size 2",
    "nonzero; sum|add|cat 1", "nonzero", "masked_select", "masked_select; mul|sum|relu 1",
    "masked_select; size 1; scale_by_size 2", "masked_select; size 1; sized_constructor 2",
)  # fmt: skip


def _run_chain(g: RulePicker, chain: str) -> None:
    b, results = g.builder, [ANY_OPERAND]
    last: list[int] = []
    for position, text in enumerate(chain.split(";")):
        alternatives, *hints = text.split()
        operands: list[int] = []
        choices = NO_CHOICES
        for hint in hints:
            if hint == "=":
                # The first step's too, for a pair with something in between.
                choices |= b.steps[-position].choices | b.steps[-1].choices
            elif "=" in hint:
                key, text = hint.split("=")
                choices |= {key: parse_choice(text)}
            else:
                operands += last if hint == "*" else [ANY_OPERAND if hint == "_" else results[int(hint)]]
        if "*" in hints:
            choices |= {"others": len(last) - 1}
        name = g.among(alternatives.split("|"))
        b.replay(_near(g, Step(name, operands=tuple(operands), choices=choices)))
        if position == 0 and b.steps[-1].operands:
            results[0] = b.steps[-1].operands[0]
        last = b.steps[-1].ids
        results.append(last[0] if last else ANY_OPERAND)


def _near(g: RulePicker, step: Step, chance: float = 0.25) -> Step:
    """The step as a hint, sometimes with one choice left open."""
    choices = step.choices
    if choices and g.rng.random() < chance:
        choices = choices.without(g.rng.choice([*choices]))
    return Step(step.op, operands=step.operands, choices=choices)


def _first(values: list[Value]) -> Value:
    if not values:
        raise Misfit
    return values[0]


def _fresh_step(g: RulePicker) -> Step:
    g.single()
    return g.builder.steps[-1]


def _retyped(choices: Choices) -> Choices:
    """With 2 for a scalar of 2.0, and the reverse: equal to Python, but not to type promotion."""
    scalar = choices.get("scalar")
    if type(scalar) is float and scalar.is_integer():
        return choices | {"scalar": int(scalar)}
    return choices | {"scalar": float(scalar)} if type(scalar) is int else choices.without("scalar")


def repeat(g: RulePicker, step: Step | None = None) -> None:
    """A repeated subexpression, or one that differs in a choice, a scalar's type or the order of its operands."""
    step = step or _fresh_step(g)
    twin, roll = _near(g, step, 0.3), g.rng.random()
    if roll < 0.15:
        twin = replace(twin, operands=step.operands[::-1])
    elif roll < 0.35:
        twin = replace(twin, choices=_retyped(step.choices))
    elif roll < 0.6 and g.builder.settings.mutation and step.operands:
        g.attempt(lambda: write_to(g, g.builder.value(g.rng.choice([step.operands[0]] * 3 + step.ids[:1])), 0.5))
    again = g.builder.replay(twin)
    if again and step.ids and g.rng.random() < 0.65:
        _combine(g, g.builder.value(step.ids[0]), again[0])


def _compose(g: RulePicker) -> None:
    """An operator, then it or a relative on the result."""
    step = _fresh_step(g)
    for _ in range(g.rng.choice([1, 1, 1, 2])):
        name = step.op if g.rng.random() < 0.7 else g.relative(step.op)
        choices = step.choices if g.rng.random() < 0.6 else NO_CHOICES
        g.builder.replay(_near(g, Step(name, operands=tuple(step.ids[:1]), choices=choices), 0.6))
        step = g.builder.steps[-1]


def _feed(g: RulePicker) -> None:
    """An operator, with another put in before one of its operands: a pair that needn't meet by luck."""
    b = g.builder
    user = _fresh_step(g)
    tensors = [value for value in map(b.value, user.operands) if b.is_free(value) and not value.scalar]
    if not tensors or user.writes is not None:
        return
    operand = g.rng.choice([tensors[0], *tensors])
    b.undo()
    fed = _first(g.single(operand))
    b.replay(replace(_near(g, user), operands=tuple(fed.id if v == operand.id else v for v in user.operands)))


def _combine(g: RulePicker, x: Value, y: Value) -> None:
    g.builder.apply(g.among(["add", "mul", "sub", "div", "cat", "maximum", "matmul"]), x, y, with_scalar=False)


def _diamond(g: RulePicker) -> None:
    """A value that meets itself, a view of itself, or what it was made from."""
    step = _fresh_step(g)
    result = _first([g.builder.values[value] for value in step.ids])
    other = g.builder.values[step.operands[0]] if step.operands and g.rng.random() < 0.7 else result
    if g.rng.random() < 0.25:
        other = view_of(g, result)
    _combine(g, *g.rng.sample([result, other], 2))


def _siblings(g: RulePicker) -> None:
    """One operator twice, with one operand in common: what distribution and horizontal fusion look for."""
    step = _fresh_step(g)
    kept = g.rng.randrange(max(len(step.operands), 1)) if len(step.operands) > 1 else None
    b, operands = g.builder, []
    for position, value in enumerate(b.values[value] for value in step.operands):
        renewed = position != kept and b.is_free(value) and not value.scalar
        operands.append(b.fresh(value.shape, value.dtype, float(value.constant)).id if renewed else value.id)
    twin = _first(b.replay(_near(g, replace(step, operands=tuple(operands)))))
    if step.ids and g.rng.random() < 0.7:
        _combine(g, b.values[step.ids[0]], twin)


def _weights_only(g: RulePicker) -> None:
    """A subgraph that a folder can evaluate, and then its use."""
    b = g.builder
    recent = next(
        (value for value in reversed(b.pool) if value.dtype in dt.ALL and not (value.scalar or value.data_sized)), None
    )
    shape = tuple(map(b.example, recent.shape if recent else (b.size(), b.size())))
    # Some only look constant: they start from a buffer that the program writes.
    written = b.settings.mutation and g.rng.random() < 0.25
    dtype = recent.dtype if recent else b.dtype()
    value = weight = b.fresh(shape, dtype, 1, kind="buffer" if written else None)
    outer, b.pool, b.leaf_kind = b.pool, [value], g.rng.choice(WEIGHT_KINDS)
    try:
        for _ in range(g.rng.choice([1, 1, 2, 3])):
            g.single()
    finally:
        value, b.pool, b.leaf_kind = b.pool[-1], outer + b.pool, None
    if g.rng.random() < 0.85:
        b.apply(g.among(["add", "mul", "sub"]), value, recent, with_scalar=False)
    if written:
        write_to(g, weight)


def view_of(g: RulePicker, value: Value) -> Value:
    views = ["slice", "select", "view", "unsqueeze", "detach", *["t", "transpose"] * (value.rank > 1)]
    return _first(g.builder.apply(g.rng.choice(views if value.rank else views[2:]), value))


def write_to(g: RulePicker, value: Value, through_view: float = 0.3) -> None:
    if g.rng.random() < through_view:
        value = view_of(g, value)
    plain = g.rng.random() < 0.4 and value.dtype != "bool"
    choices = {"with_scalar": True, "scalar": 2} if plain else {}
    g.builder.apply(g.among(["add_", "mul_"] if plain else g.family("write")), value, **choices)


def _view_write(g: RulePicker) -> None:
    write_to(g, _first([value for value in reversed(g.builder.pool) if value.writable] or g.single()), 1)


def _state(g: RulePicker) -> None:
    """A buffer that changes from call to call, and a read of it."""
    b = g.builder
    buffer = b.fresh((b.example(b.size()),) * g.rng.randint(0, 2), b.dtype(), 1, kind="buffer")
    if g.rng.random() < 0.4:
        b.apply(g.op(), buffer)
    write_to(g, buffer)
    b.apply(g.op(), buffer)


def draws(g: RulePicker) -> None:
    """Two random operators. The second shows whether the first was dropped, merged or moved, even if it is unused."""
    first = g.builder.apply(g.among(g.family("random")))
    if g.rng.random() < 0.25:
        repeat(g, g.builder.steps[-1])
        return
    if dead := g.rng.random() < 0.4:
        g.builder.abandon(first)
    second = g.builder.apply(g.among(g.family("random")), *g.builder.pool[:1])
    for value in g.rng.sample([*first, *second], 0 if dead else g.rng.randint(0, 2)):
        g.single(value)


def checks(g: RulePicker) -> None:
    _run_chain(g, g.rng.choice([chain for chain in (*_DATA_CHAINS, *_SIZE_CHAINS) if "check" in chain]))


def _sizes(g: RulePicker) -> None:
    if g.rng.random() < 0.35:
        flows.scalar(g)
    else:
        _run_chain(g, g.chain(_SIZE_CHAINS))


def _data(g: RulePicker) -> None:
    if g.rng.random() < 0.5:
        g.rng.choice([flows.data_size] * 6 + [flows.scalar])(g)
    else:
        _run_chain(g, g.chain(_DATA_CHAINS))


def _dead_code(g: RulePicker) -> None:
    g.builder.abandon(g.single())


def _shared_layer(g: RulePicker) -> None:
    """One layer called twice, on its own result or on something else."""
    b = g.builder
    layers = [step for step in b.steps if step.operation.spelling is Spelling.LAYER]
    if not layers:
        b.apply(g.among(["Linear", "Linear", "Conv1d", "Conv2d", "LayerNorm", "BatchNorm1d"]))
    step = g.rng.choice(layers or b.steps[-1:])
    x = b.values[step.operands[0]]
    source = g.rng.choice([x.id, step.ids[0], b.fresh(x.shape, x.dtype, 0).id])
    g.enter_scope()
    b.replay(Step(step.op, operands=(source, *step.operands[1:]), choices=step.choices))


def _shared_weight(g: RulePicker) -> None:
    """One weight that two modules hold."""
    b = g.builder
    weights = [value for value in b.pool if value.id in b.leaves and value.constant]
    weight = g.rng.choice(weights) if weights else b.fresh((b.example(b.size()),), b.dtype(), 1)
    for _ in range(1 if weights else 2):
        g.enter_scope()
        b.apply(g.among(["add", "mul", "matmul"]), weight, with_scalar=False)


class Idiom(NamedTuple):
    run: Callable[[RulePicker], None]
    weight: float
    needs: str = ""


IDIOMS = {
    "chain": Idiom(lambda g: _run_chain(g, g.chain(CHAINS)), 6),
    "repeat": Idiom(repeat, 2),
    "compose": Idiom(_compose, 3),
    "feed": Idiom(_feed, 3),
    "diamond": Idiom(_diamond, 1.2),
    "siblings": Idiom(_siblings, 1.2),
    "weights_only": Idiom(_weights_only, 1.5),
    "view_write": Idiom(_view_write, 1.2, "mutation"),
    "state": Idiom(_state, 0.7, "mutation"),
    "draws": Idiom(draws, 1.0, "randomness"),
    "dead_code": Idiom(_dead_code, 0.6),
    "shared_layer": Idiom(_shared_layer, 1.2),
    "shared_weight": Idiom(_shared_weight, 1.7),
    "sizes": Idiom(_sizes, 1.2),
    "data": Idiom(_data, 5, "data_dependent"),
    "relations": Idiom(relations.checked, 16, "data_dependent"),
    "computed_sizes": Idiom(relations.computed, 16),
    "data_size": Idiom(flows.data_size, 0, "data_dependent"),  # a part of "data", for a focus to open with
    "positions": Idiom(flows.positions, 0.6),
    "block": Idiom(block_table.block, 1.0),
    "stack": Idiom(modules.stack, 1.5),
    "region": Idiom(modules.region, 1.2),
    "late_write": Idiom(modules.late_write, 1.0, "mutation"),
    "aliased_inputs": Idiom(modules.aliased_inputs, 0.3),
}
