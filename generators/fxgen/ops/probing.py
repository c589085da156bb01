"""Result types of code that has no shape rule, such as a user's operator, found by running it."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.program.contents import layer, tensor
from fxgen.program.expressions import Operation, source
from fxgen.program.records import Effects, Type
from fxgen.program.rendering import TORCH_IMPORTS
from fxgen.program.running import base_namespace
from fxgen.program.sizes import concrete, normal, symbol, symbols_in


def _sample(b: Builder, value: Value, bindings: Mapping[str, int], namespace: dict[str, Any]) -> Any:
    leaf = b.leaves.get(value.id)
    if value.scalar:
        return concrete((value.expr,), bindings)[0]
    dtype = getattr(torch, value.dtype)
    if leaf and leaf.kind == "layer":
        return layer(eval(leaf.code, namespace), dtype, 0).train(b.training)
    layout = "contiguous" if value.contiguous else leaf.layout if leaf else "transposed"
    return tensor(concrete(value.shape, bindings), dtype, 0, leaf.fill if leaf else "positive", layout)


def _run(b: Builder, code: Operation, operands: Sequence[Value], imports: Sequence[str], at: Mapping[str, int]) -> Any:
    namespace = dict(base_namespace("\n".join([*TORCH_IMPORTS, *imports])))
    try:
        with torch.random.fork_rng([]), torch.no_grad(), warnings.catch_warnings(action="ignore"):
            samples = [_sample(b, value, at, namespace) for value in operands]
            namespace |= {f"_{value.id}": sample for value, sample in zip(operands, samples)}
            state = torch.get_rng_state()
            result = eval(source(code, "_{}".format, device=""), namespace)
            draws = not torch.equal(state, torch.get_rng_state())
    except Exception as error:
        raise Misfit(f"{type(error).__name__}: {error}") from error
    results = list(result) if isinstance(result, tuple | list) else [result]
    if not results or not all(isinstance(item, torch.Tensor) or type(item) is int for item in results):
        raise Misfit(f"it returned {type(result).__name__}, not a tensor or a tuple of tensors")
    return samples, results, draws


def _extents(results: list[Any]) -> list[int]:
    return [size for item in results for size in (item.shape if isinstance(item, torch.Tensor) else [item])]


def emit_probed(b: Builder, code: Operation, operands: Sequence[Value], imports: Sequence[str]) -> None:
    """Ends a rule with the types that `code` gives. Sizes must be linear in the symbols, from the example's up."""
    names = sorted(
        {name for value in operands for size in (*value.shape, value.expr or 0) for name in symbols_in(size)}
    )
    if any(name[0] != "s" for name in names):
        raise Misfit
    samples, results, draws = _run(b, code, operands, imports, b.bindings)
    base = _extents(results)
    sizes: list[Any] = list(base)
    for name in names:
        bumped = _extents(_run(b, code, operands, imports, b.bindings | {name: b.bindings[name] + 1})[1])
        sizes = [size + (new - old) * (symbol(name) - b.bindings[name]) for size, new, old in zip(sizes, bumped, base)]
        b.require(symbol(name), b.bindings[name])
    sizes = [normal(size) for size in sizes]
    far = b.bindings | {name: b.bindings[name] + 2 + index for index, name in enumerate(names)}
    if names and list(concrete(tuple(sizes), far)) != _extents(_run(b, code, operands, imports, far)[1]):
        raise Misfit
    remaining = iter(sizes)
    types = [
        Type(tuple(next(remaining) for _ in item.shape), str(item.dtype).removeprefix("torch."))
        if isinstance(item, torch.Tensor)
        else Type(None, "int", next(remaining))
        for item in results
    ]
    tensors = [(value, sample) for value, sample in zip(operands, samples) if isinstance(sample, torch.Tensor)]
    storages = {item.untyped_storage().data_ptr() for item in results if isinstance(item, torch.Tensor)}
    viewed = next((value for value, sample in tensors if sample.untyped_storage().data_ptr() in storages), None)
    written = next((value for value, sample in tensors if sample._version > 0), None)
    if written and not (written.writable and b.settings.mutation):
        raise Misfit
    dense = all(value.contiguous for value in operands) and all(
        item.is_contiguous() for item in results if isinstance(item, torch.Tensor)
    )
    facts: dict[str, Any] = {"contiguous": dense and not viewed, "writable": not viewed, "writes": written}
    b.emit(code, *types, view_of=viewed, effects=Effects(draws=draws), **facts)
