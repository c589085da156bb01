"""Result types of code that has no shape rule, such as a user's operator, found by running it."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.ops.spelling import indexed
from fxgen.ops.vetting import Conduct, sample
from fxgen.program.calls import MAX_SIZE
from fxgen.program.contents import layer
from fxgen.program.expressions import Operation, Ref, is_non_finite, source, walk
from fxgen.program.records import Effects, Type
from fxgen.program.rendering import TORCH_IMPORTS
from fxgen.program.running import base_namespace
from fxgen.program.sizes import Shape, concrete, normal, symbol, symbols_in

_ENUMS = re.compile("ScalarType|Layout|MemoryFormat")


def _sample(b: Builder, value: Value, bindings: Mapping[str, int], namespace: dict[str, Any]) -> Any:
    leaf = b.leaves.get(value.id)
    if value.scalar:
        return concrete((value.expr,), bindings)[0]
    dtype = getattr(torch, value.dtype)
    if leaf and leaf.kind == "layer":
        return layer(eval(leaf.code, namespace), dtype, 0).train(b.training)
    layout = "contiguous" if value.contiguous else leaf.layout if leaf else "transposed"
    return sample(concrete(value.shape, bindings), dtype, 0, leaf.fill if leaf else "positive", layout)


def _run(b: Builder, code: Operation, operands: Sequence[Value], imports: Sequence[str], at: Mapping[str, int]) -> Any:
    namespace = dict(base_namespace("\n".join([*TORCH_IMPORTS, *imports])))
    try:
        with torch.random.fork_rng([]), torch.no_grad(), warnings.catch_warnings(action="ignore"):
            samples = [_sample(b, value, at, namespace) for value in operands]
            namespace |= {f"_{value.id}": each for value, each in zip(operands, samples)}
            state = torch.get_rng_state()
            result = eval(source(code, "_{}".format, device=""), namespace)
            draws = not torch.equal(state, torch.get_rng_state())
        results = [] if result is None else list(result) if isinstance(result, tuple | list) else [result]
        # A private operator may give a tensor that has no storage to look at.
        _ = [item.untyped_storage() for item in results if isinstance(item, torch.Tensor)]
    except Exception as error:
        raise Misfit(f"{type(error).__name__}: {error}") from error
    if result is not None and not (results and all(isinstance(x, torch.Tensor) or type(x) is int for x in results)):
        raise Misfit(f"it returned {type(result).__name__}, not a tensor or a tuple of tensors")
    return samples, results, draws, isinstance(result, tuple | list)


def _gives_a_number_for_an_enum(code: Operation) -> bool:
    """`torch.ops` takes any integer for a dtype or a layout. One that names none leads torch to read stray memory."""
    if not code.target.startswith("torch.ops.aten."):
        return False
    name, _, overload = code.target.removeprefix("torch.ops.aten.").partition(".")
    schemas = torch._C._jit_get_schemas_for_operator(f"aten::{name}")
    for schema in (schema for schema in schemas if overload in ("", schema.overload_name or "default")):
        positional = [each.name for each in schema.arguments if not each.kwarg_only]
        given = dict(zip(positional, code.args)) | dict(code.kwargs)
        enums = [each.name for each in schema.arguments if _ENUMS.search(str(each.real_type))]
        if any(isinstance(given.get(name), int | Ref) for name in enums):
            return True
    return False


def _extents(results: list[Any]) -> list[int]:
    return [size for item in results for size in (item.shape if isinstance(item, torch.Tensor) else [item])]


def vetted_operand(
    b: Builder, shape: Shape, dtype: str, fill: str | int, conduct: Conduct, earlier: Sequence[Value]
) -> Value:
    """The next operand of a call that was seen to behave so."""
    if fill != "normal":
        if len(earlier) in conduct.written:
            raise Misfit
        return b.special(shape, dtype, fill, "buffer" if conduct.plain else None)

    def fits(x: Value) -> bool:
        shared = conduct.written and any(x.base == other.base for other in earlier)
        unwritable = len(earlier) in conduct.written and not x.writable
        odd = conduct.plain and (x.grad or not x.contiguous)
        return not (x.scalar or shared or unwritable or odd) and (x.shape, x.dtype) == (shape, dtype)

    return b.pick(fits, lambda: b.fresh(shape, dtype, 0.4 * bool(earlier)), 0.5 if earlier else 0.9)


def _check_points(b: Builder, names: Sequence[str], strict: bool) -> list[dict[str, int]]:
    """Sizes at which a guess must hold. The strict ones reach every size that a call may have."""
    points = [b.bindings | {name: b.bindings[name] + 2 + index for index, name in enumerate(names)}] * bool(names)
    for name in names if strict else ():
        points += [b.bindings | {name: size} for size in range(b.bindings[name] + 2, MAX_SIZE + 2)]
    return points


def emit_probed(
    b: Builder,
    code: Operation,
    operands: Sequence[Value],
    imports: Sequence[str],
    written: Sequence[Value] = (),
    strict: bool = False,
) -> None:
    """Ends a rule with the types that `code` gives. Sizes must be linear in the symbols, from the example's up.

    `written` are operands that it is known to write to: not every kernel tells. With `strict`, a call that the
    settings rule out is refused, and its sizes are checked further.
    """
    names = sorted(
        {name for value in operands for size in (*value.shape, value.expr or 0) for name in symbols_in(size)}
    )
    if any(name[0] != "s" for name in names):
        raise Misfit
    if strict and b.settings.finite and any(map(is_non_finite, walk(code))):
        raise Misfit
    # Memory that nothing has written to may happen to be alike on every try.
    if strict and ("empty" in code.target or _gives_a_number_for_an_enum(code)):
        raise Misfit
    samples, results, draws, packed = _run(b, code, operands, imports, b.bindings)
    if strict and draws and not b.settings.randomness:
        raise Misfit
    base = _extents(results)
    sizes: list[Any] = list(base)
    for name in names:
        bumped = _extents(_run(b, code, operands, imports, b.bindings | {name: b.bindings[name] + 1})[1])
        sizes = [size + (new - old) * (symbol(name) - b.bindings[name]) for size, new, old in zip(sizes, bumped, base)]
        b.require(symbol(name), b.bindings[name])
    sizes = [normal(size) for size in sizes]
    for far in _check_points(b, names, strict):
        if list(concrete(tuple(sizes), far)) != _extents(_run(b, code, operands, imports, far)[1]):
            raise Misfit
    remaining = iter(sizes)
    types = [
        Type(tuple(next(remaining) for _ in item.shape), str(item.dtype).removeprefix("torch."))
        if isinstance(item, torch.Tensor)
        else Type(None, "int", next(remaining))
        for item in results
    ]
    tensors = [(value, each) for value, each in zip(operands, samples) if isinstance(each, torch.Tensor)]
    storages = {item.untyped_storage().data_ptr() for item in results if isinstance(item, torch.Tensor)}
    viewed = next((value for value, each in tensors if each.untyped_storage().data_ptr() in storages), None)
    written = [*written, *(value for value, each in tensors if each._version > 0)]
    if not (results or written):
        raise Misfit("it returned NoneType, not a tensor or a tuple of tensors")
    if not all(value.writable and b.settings.mutation for value in written):
        raise Misfit
    dense = all(value.contiguous for value in operands) and all(
        item.is_contiguous() for item in results if isinstance(item, torch.Tensor)
    )
    facts: dict[str, Any] = {"contiguous": dense and not viewed, "writable": not viewed, "writes": (*written, None)[0]}
    code = indexed(code, 0) if strict and packed and len(results) == 1 else code
    b.emit(code, *types, view_of=viewed, effects=Effects(draws=draws), **facts)
    for value in written[1:]:
        b.note_write(value)
    if viewed and packed:
        b.split.add(viewed.base)
