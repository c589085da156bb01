"""What an imported call gives and does, found by running it on samples of its operands."""

import logging
import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from fxgen.grow.builder import MAX_RANK, Builder, Misfit, TooLarge, Value
from fxgen.program.contents import tensor
from fxgen.program.expressions import Operation, Spelling, source
from fxgen.program.records import Type
from fxgen.program.rendering import TORCH_IMPORTS
from fxgen.program.running import base_namespace, plain_cond
from fxgen.program.sizes import concrete, normal, symbol, symbols_in

_DATA_SIZES = (3, 1, 0)  # what a size or a number that depends on data is taken to be, until the call accepts one


class _Sample(NamedTuple):
    shape: tuple[int, ...] | None  # None for a Python number
    dtype: str
    fill: Any  # for a number, its value
    layout: str = "contiguous"
    layer: str = ""


class _Call(NamedTuple):
    code: str  # with `_0` for the first operand, and `$device`
    samples: tuple[_Sample, ...]
    imports: tuple[str, ...]
    training: bool
    most_elements: int


class Outcome(NamedTuple):
    types: tuple[Type, ...]
    listed: bool  # the results come in a tuple or a list, even if there is only one
    viewed: int | None  # the operand whose storage a result shares
    written: tuple[int, ...]
    dense: bool
    overlapping: bool
    draws: bool
    data_dependent: bool


@lru_cache(maxsize=16)
def _layer(code: str, dtype: str) -> torch.nn.Module:
    return eval(code, base_namespace("\n".join(TORCH_IMPORTS))).to(getattr(torch, dtype))


def _made(sample: _Sample, training: bool, device: str | None) -> Any:
    """With a device, a tensor without values."""
    if sample.layer:
        return _layer(sample.layer, sample.dtype).train(training)
    if sample.shape is None:
        return float(sample.fill) if sample.dtype == "float" else sample.fill
    dtype = getattr(torch, sample.dtype)
    if device:
        return torch.empty(sample.shape, dtype=dtype, device=device)
    return tensor(sample.shape, dtype, 0, sample.fill, sample.layout)


def _evaluated(call: _Call, operands: Sequence[Any], device: str = "cpu") -> Any:
    namespace = base_namespace("\n".join([*TORCH_IMPORTS, *call.imports]))
    namespace = namespace | {f"_{position}": operand for position, operand in enumerate(operands)}
    exec(call.code.replace("$device", f", device={device!r}"), namespace)
    return namespace.get("_result")


def _items(result: Any) -> list[Any]:
    return [] if result is None else list(result) if isinstance(result, tuple | list) else [result]


def _runs_without_data(call: _Call) -> bool:
    """Raises for wrong arguments. Some of ATen's kernels trust them, and would crash the process."""
    try:
        result = _evaluated(call, [_made(sample, call.training, "meta") for sample in call.samples], "meta")
    except Exception as error:
        wants_data = isinstance(error, NotImplementedError) or any(w in str(error).lower() for w in ("meta", "data"))
        if "torch.ops.aten." in call.code and not wants_data:
            raise
        return False
    if any(isinstance(item, torch.Tensor) and item.numel() > call.most_elements for item in _items(result)):
        raise TooLarge
    return True


def _traced(call: _Call) -> list[Any]:
    """The results as a capture sees them, with a symbol for each size that depends on data."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with suppress(Exception), FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True):
            return _items(_evaluated(call, [_made(sample, call.training, "cpu") for sample in call.samples]))
        return []
    finally:
        logging.disable(before)


def _type(real: Any, traced: Any) -> Type:
    """None stands for a size or a number that depends on data."""
    if isinstance(real, torch.Tensor):
        sizes = tuple(size if type(size) is int else None for size in traced.shape)
        return Type(sizes, str(real.dtype).removeprefix("torch."))
    if type(real) not in (int, float, bool):
        raise Misfit(f"it gives a {type(real).__name__}, not a tensor or a number")
    return Type(None, type(real).__name__, traced if type(traced) is int else None)


def _bytes(value: torch.Tensor) -> torch.Tensor:
    return value.clone(memory_format=torch.contiguous_format).reshape(-1).view(torch.uint8)


def _observed(call: _Call) -> Outcome:
    predictable = any(sample.layer for sample in call.samples) or _runs_without_data(call)
    operands = [_made(sample, call.training, None) for sample in call.samples]
    tensors = {position: item for position, item in enumerate(operands) if isinstance(item, torch.Tensor)}
    # Neither sign of a write is enough: a custom kernel may leave the version as it was, and a write the values.
    before = {position: (item._version, _bytes(item)) for position, item in tensors.items()}
    state = torch.get_rng_state()
    items = _items(result := _evaluated(call, operands))
    draws = not torch.equal(state, torch.get_rng_state())
    types = tuple(map(_type, items, items if predictable else _traced(call) or items))
    results = [item for item in items if isinstance(item, torch.Tensor)]
    storages = {item.untyped_storage()._cdata for item in results}
    written = [
        position
        for position, (version, values) in before.items()
        if tensors[position]._version != version or not torch.equal(values, _bytes(tensors[position]))
    ]
    return Outcome(
        types,
        isinstance(result, tuple | list),
        next((position for position, item in tensors.items() if item.untyped_storage()._cdata in storages), None),
        tuple(written),
        all(item.is_contiguous() for item in results),
        any(0 in item.stride() for item in results),
        draws,
        "torch.cond(" in call.code or None in _extents(types),
    )


@lru_cache(maxsize=8192)
def _outcome(call: _Call) -> Outcome | Misfit:
    """An edit replays every step of a program, and most are as they were."""
    try:
        with torch.random.fork_rng([]), torch.no_grad(), plain_cond(), warnings.catch_warnings(action="ignore"):
            return _observed(call)
    except Misfit as misfit:
        return type(misfit)(*misfit.args)
    except Exception as error:
        return Misfit(f"{type(error).__name__}: {str(error).partition(chr(10))[0]}")


def _sample(b: Builder, value: Value, at: Mapping[str, int], integers: str) -> _Sample:
    if value.scalar:
        return _Sample(None, value.dtype, concrete((value.expr,), at)[0])
    shape = concrete(value.shape, at)
    if leaf := b.leaves.get(value.id):
        return _Sample(shape, value.dtype, leaf.fill if leaf.fill != "control" else "ones", leaf.layout, leaf.code)
    return _Sample(shape, value.dtype, integers if "int" in value.dtype else "positive")


def _run(b: Builder, code: str, operands: Sequence[Value], imports: tuple[str, ...], at: Mapping[str, int]) -> Outcome:
    for integers in ("positive", "zeros"):  # a computed integer may be a divisor, or an index
        samples = tuple(_sample(b, value, at, integers) for value in operands)
        outcome = _outcome(_Call(code, samples, imports, b.training, b.settings.max_elements))
        if isinstance(outcome, Outcome):
            return outcome
        misfit = outcome
    raise type(misfit)(*misfit.args)


def _extents(types: Sequence[Type]) -> list[Any]:
    return [size for kind in types for size in ([kind.expr] if kind.shape is None else kind.shape)]


def _with_extents(types: Sequence[Type], extents: Sequence[Any]) -> tuple[Type, ...]:
    remaining = iter(extents)
    return tuple(
        kind._replace(expr=next(remaining))
        if kind.shape is None
        else kind._replace(shape=tuple(next(remaining) for _ in kind.shape))
        for kind in types
    )


def _symbolic(b: Builder, run: Any, sizes: Sequence[Any], at: dict[str, int]) -> Outcome:
    """Finds how each size of the results moves with the symbols. It must be linear in those of the inputs."""
    outcome = run(at)
    base = _extents(outcome.types)
    found = list(base)
    inputs, data = ([name for name in at if name[0] == letter] for letter in "su")
    for name in inputs:
        moved = _extents(run(at | {name: at[name] + 1}).types)
        step = symbol(name) - at[name]
        found = [n if new == old else n + (new - old) * step for n, new, old in zip(found, moved, base)]
        b.require(symbol(name), at[name])
    if inputs:
        far = at | {name: at[name] + 2 + index for index, name in enumerate(inputs)}
        if [n and concrete((normal(n),), far)[0] for n in found] != _extents(run(far).types):
            raise Misfit("a size of its result isn't linear in the sizes of the inputs")
    if data:
        other = at | {name: at[name] + 1 for name in data}
        kept = dict(zip(zip(concrete(tuple(sizes), at), concrete(tuple(sizes), other)), sizes))
        moves = zip(base, _extents(run(other).types))
        found = [n if old == new else kept.get((old, new)) for n, (old, new) in zip(found, moves)]
    unknown = symbol(f"u{b.result_id()}")
    return outcome._replace(types=_with_extents(outcome.types, [unknown if n is None else normal(n) for n in found]))


def outcome_of(b: Builder, operation: Operation, imports: tuple[str, ...]) -> Outcome:
    """Its operands are numbered as in `operation.reads`. Raises Misfit, with the cause, if the call doesn't run."""
    operands = [b.value(identifier) for identifier in operation.reads]
    code = source(operation, lambda identifier: f"_{operation.reads.index(identifier)}")
    code = code if operation.spelling is Spelling.ASSIGNMENT else f"_result = {code}"
    sizes = [size for value in operands for size in ((value.expr,) if value.scalar else value.shape)]
    names = sorted({name for size in sizes for name in symbols_in(size)})
    for guess in _DATA_SIZES:
        at = {name: b.bindings[name] if name[0] == "s" else guess for name in names}
        try:
            outcome = _symbolic(b, lambda at: _run(b, code, operands, imports, at), sizes, at)
            break
        except Misfit:
            if guess == _DATA_SIZES[-1] or all(name[0] == "s" for name in names):
                raise
    for shape in (kind.shape or () for kind in outcome.types):
        if len(shape) > MAX_RANK or math.prod(b.example(size) or 1 for size in shape) > b.settings.max_elements:
            raise TooLarge
    return outcome
