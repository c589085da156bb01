"""The Hypothesis strategies."""

import random
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from fxgen.calls.observing import namespace_of
from fxgen.drawing import strategy_for
from fxgen.drawn import made
from fxgen.grow.settings import Rule, Settings
from fxgen.ops import TABLE, opinfo
from fxgen.ops.custom import Op, dtype_names
from fxgen.ops.registered import rules_for
from fxgen.program import dtypes as dt
from fxgen.program.calls import Call, draw_call
from fxgen.program.choices import rule_id
from fxgen.program.pasting import Recipe
from fxgen.program.program import Program
from fxgen.program.records import Inputs

MOST_OPS = 1000
_SEEDS = st.integers(0, 2**32 - 1)
_settings: WeakKeyDictionary[st.SearchStrategy[Program], Settings] = WeakKeyDictionary()


def make_settings(
    min_ops: int = 1,
    max_ops: int = 20,
    ops: Collection[str] | None = None,
    extra_ops: Sequence[Op] = (),
    dtypes: Sequence[torch.dtype] | None = None,
    device: str | torch.device = "cpu",
    **features: Any,
) -> Settings:
    if not 1 <= min_ops <= max_ops <= MOST_OPS:
        raise InvalidArgument(f"need 1 <= min_ops <= max_ops <= {MOST_OPS}; got {min_ops} and {max_ops}")
    if isinstance(ops, str):
        raise InvalidArgument(f"ops takes a list of names, such as [{ops!r}]")
    named: dict[str, Rule] = {}
    for name in ops or ():
        if "::" in str(name):
            if not (found := rules_for(name)):
                raise InvalidArgument(f"can't generate {name!r}: it isn't registered, or no call of it could be found")
            named |= found
        elif name not in TABLE:
            near = "".join(f" Did you mean {match!r}?" for match in get_close_matches(str(name), TABLE, 1))
            raise InvalidArgument(f"unknown operator {name!r}.{near} fxgen.operators() lists them all.")
    if not all(isinstance(op, Op) for op in extra_ops):
        raise InvalidArgument(f"extra_ops takes fxgen.Op objects; got {extra_ops!r}")
    rules = {name: rule._replace(weight=rule.weight or 1) for name, rule in TABLE.items() if name in (ops or ())}
    rules = TABLE if ops is None else rules | named
    rules = {name: rule for name, rule in rules.items() if all(features.get(need, True) for need in rule.needs)}
    for index, op in enumerate(extra_ops):
        key = rule_id(op.rule.name)._replace(overload=str(index)).key
        rules[key] = op.rule._replace(name=key)
    if not rules:
        raise InvalidArgument("no operator is left to generate")
    if opinfo.RULE in rules:
        opinfo.catalogue()  # now, and not in a draw that has a deadline or a search that has a budget
    try:
        device_type = torch.device(device).type
    except RuntimeError as error:
        raise InvalidArgument(f"unknown device {device!r}") from error
    names = dt.EVERY if dtypes is None else dtype_names(dtypes)
    return Settings(rules, min_ops, max_ops, names, device=device_type, **features)


def settings_of(strategy: Any) -> Settings | None:
    """The settings behind a `programs()` strategy; None once it has been mapped or filtered."""
    return _settings.get(strategy) if isinstance(strategy, st.SearchStrategy) else None


def operators() -> list[str]:
    """The names that `programs(ops=...)` takes. Capitalised ones are `nn` layers."""
    return sorted(TABLE)


def programs(
    min_ops: int = 1,
    max_ops: int = 20,
    *,
    grow_to: int = 0,
    ops: Collection[str] | None = None,
    extra_ops: Sequence[Op] = (),
    dtypes: Sequence[torch.dtype] | None = None,
    symbolic: bool = True,
    mutation: bool = True,
    randomness: bool = True,
    data_dependent: bool = True,
    device: str = "cpu",
    finite: bool = False,
    contiguous: bool = False,
    tensor_inputs: bool = False,
) -> st.SearchStrategy[Program]:
    """Programs that are valid by construction.

    Args:
        min_ops, max_ops: bounds on the number of operators.
        grow_to: how many operators to draw at least. Unlike `min_ops`, it lets a failure shrink to fewer.
        ops: the operators to use, by name; all built-in ones by default. Any registered one can be named as
            "aten::view_copy" or "aten::addmm.default".
        extra_ops: your own operators.
        dtypes: the dtypes of inputs, weights and casts. Masks and indices keep theirs.
        symbolic: whether input sizes may be symbolic.
        mutation: whether a program may write to tensors.
        randomness: whether it may draw random numbers.
        data_dependent: whether it may use `item`, `nonzero`, masks, `torch._check`, `torch.cond` and loops.
        device: where it must be able to run. CUDA has no integer matrix products.
        finite: no NaN or infinity among inputs, weights and literals, on any call. Results may still hold them.
        contiguous: no input or weight is transposed, sliced, expanded or offset.
        tensor_inputs: no input is a list, a dict, a number or None.
    """
    features = {"symbolic": symbolic, "mutation": mutation, "randomness": randomness, "data_dependent": data_dependent}
    features |= {"finite": finite, "contiguous": contiguous, "tensor_inputs": tensor_inputs}
    settings = make_settings(min_ops, max_ops, ops, extra_ops, dtypes, device, **features)
    if type(grow_to) is not int or not 0 <= grow_to <= max_ops:
        raise InvalidArgument(f"grow_to must be from 0 to max_ops, which is {max_ops}; got {grow_to!r}")
    # Torch would load these in the first example to need them, which would then miss its deadline.
    torch._check(True)
    for imports in {rule.imports for rule in settings.rules.values()}:
        namespace_of(imports)
    _settings[strategy := strategy_for(settings, grow_to)] = settings
    return strategy


def modules(*, device: str = "cpu", **options: Any) -> st.SearchStrategy[tuple[torch.nn.Module, Inputs]]:
    """(module, example inputs) pairs. Takes the options of `programs`."""
    return programs(device=device, **options).map(partial(made, recipe=Recipe("module", str(device))))


def graphs(
    *, symbolic: bool = False, device: str = "cpu", **options: Any
) -> st.SearchStrategy[tuple[torch.fx.GraphModule, Inputs]]:
    """(torch-level FX graph, example inputs) pairs. Takes the options of `programs`.

    With `symbolic`, nodes have `meta["val"]` with SymInt sizes, and `graph.shape_env` is their ShapeEnv.
    """
    recipe = Recipe("symbolic graph" if symbolic else "graph", str(device))
    return programs(symbolic=symbolic, device=device, **options).map(partial(made, recipe=recipe))


def inputs(program: Program, *, valid: bool = True, device: str = "cpu") -> st.SearchStrategy[Inputs]:
    """Inputs at other sizes and values. With `valid=False`, ones that break a `torch._check`; there may be none."""
    if not isinstance(program, Program):
        raise InvalidArgument(f"inputs() takes a Program from fxgen.programs(); got {type(program).__name__}")

    def call(seed: int) -> Call | None:
        return draw_call(program, random.Random(seed), smallest=0 if seed % 4 == 1 else 2, valid=valid)

    fallback = next((found for seed in range(8) if (found := call(seed))), None)
    if fallback is None:
        return st.nothing()
    return _SEEDS.map(lambda seed: made(program, Recipe("inputs", str(device), call(seed) or fallback)))
