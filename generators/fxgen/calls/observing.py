"""What a call gives and does on samples of its operands. This is the part of a probe that runs in its worker."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch

from fxgen.grow.builder import Misfit, TooLarge
from fxgen.program import control_flow
from fxgen.program.contents import tensor
from fxgen.program.records import Type
from fxgen.program.rendering import TORCH_IMPORTS
from fxgen.program.running import base_namespace, plain_cond


class Operand(NamedTuple):
    shape: Any  # None for a Python number
    dtype: str
    fill: Any = "normal"  # "normal" stands for any values. For a number, its value
    layout: str = "contiguous"
    layer: str = ""  # its constructor

    def made(self, seed: int = 0) -> Any:
        """Indices include the largest that a program may get."""
        if self.shape is None:
            return float(self.fill) if self.dtype == "float" else self.fill
        dtype = getattr(torch, self.dtype)
        if isinstance(self.fill, int):
            count = torch.Size(self.shape).numel()
            return ((self.fill - 1 + seed - torch.arange(count)) % self.fill).reshape(self.shape).to(dtype).clone()
        return tensor(self.shape, dtype, seed, self.fill, self.layout)


class ProbeRequest(NamedTuple):
    code: str  # with `_0` for the first operand, and `$device`. It sets `_result`, if it has one
    operands: tuple[Operand, ...]
    imports: tuple[str, ...]
    training: bool
    most_elements: int
    is_unvetted: bool  # so it first runs without data
    autocast: bool


class Outcome(NamedTuple):
    types: tuple[Type, ...]  # None stands for a size or a number that depends on data
    listed: bool  # the results come in a tuple or a list, even if there is only one
    viewed: int | None  # the operand whose storage a result shares
    written: tuple[int, ...]
    dense: bool
    overlapping: bool
    draws: bool
    data_dependent: bool


def namespace_of(imports: Sequence[str] = ()) -> dict[str, Any]:
    return base_namespace("\n".join([*TORCH_IMPORTS, *imports]))


def evaluated(code: Any, imports: Sequence[str], operands: Sequence[Any]) -> Any:
    namespace = namespace_of(imports) | {f"_{position}": operand for position, operand in enumerate(operands)}
    exec(code, namespace)
    return namespace.get("_result")


def items_of(result: Any) -> list[Any]:
    return [] if result is None else list(result) if isinstance(result, tuple | list) else [result]


def _bytes(value: torch.Tensor) -> torch.Tensor:
    return value.clone(memory_format=torch.contiguous_format).reshape(-1).view(torch.uint8)


def watched(call: Callable[[list[Any]], Any], operands: list[Any]) -> tuple[Any, bool, tuple[int, ...]]:
    """The result, whether the call drew random numbers, and the positions of the operands that it wrote to."""
    # Neither sign of a write is enough: a custom kernel may leave the version as it was, and a write the values.
    before = [(at, x, x._version, _bytes(x)) for at, x in enumerate(operands) if isinstance(x, torch.Tensor)]
    state = torch.get_rng_state()
    result = call(operands)
    written = tuple(at for at, x, version, old in before if x._version != version or not torch.equal(old, _bytes(x)))
    return result, not torch.equal(state, torch.get_rng_state()), written


@lru_cache(maxsize=16)
def _layer(code: str, dtype: str) -> torch.nn.Module:
    return eval(code, namespace_of()).to(getattr(torch, dtype))


def _call(request: ProbeRequest, device: str = "cpu") -> Callable[[list[Any]], Any]:
    return partial(evaluated, request.code.replace("$device", f", device={device!r}"), request.imports)


def _without_data(request: ProbeRequest, device: str) -> list[Any]:
    operands = [
        x.made() if x.shape is None else torch.empty(x.shape, dtype=getattr(torch, x.dtype), device=device)
        for x in request.operands
    ]
    return items_of(_call(request, device)(operands))


def _needs_data(request: ProbeRequest) -> bool:
    """Raises for wrong arguments. Some of ATen's kernels trust them, and would read stray memory."""
    try:
        items = _without_data(request, "meta")
    except Exception as error:
        wants_data = isinstance(error, NotImplementedError) or any(w in str(error).lower() for w in ("meta", "data"))
        if "torch.ops.aten." in request.code and not wants_data:
            raise
        return True
    if any(isinstance(item, torch.Tensor) and item.numel() > request.most_elements for item in items):
        raise TooLarge
    return False


def _traced(request: ProbeRequest) -> list[Any]:
    """The results as a capture sees them, with a symbol for each size that depends on data."""
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv  # slow to import

    with suppress(Exception), FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True):
        return _without_data(request, "cpu")
    return []


def _type(real: Any, traced: Any) -> Type:
    if isinstance(real, torch.Tensor):
        sizes = tuple(size if type(size) is int else None for size in traced.shape)
        return Type(sizes, str(real.dtype).removeprefix("torch."))
    if type(real) not in (int, float, bool):
        raise Misfit(f"it gives a {type(real).__name__}, not a tensor or a number")
    return Type(None, type(real).__name__, traced if type(traced) is int else None)


def extents(types: Sequence[Type]) -> list[Any]:
    return [size for kind in types for size in ([kind.expr] if kind.shape is None else kind.shape)]


def _observed(request: ProbeRequest) -> Outcome:
    is_plain = not (request.autocast or any(x.layer for x in request.operands))  # neither runs without data
    needs_data = request.is_unvetted and is_plain and _needs_data(request)
    operands = [_layer(x.layer, x.dtype).train(request.training) if x.layer else x.made() for x in request.operands]
    result, draws, written = watched(_call(request), operands)
    items = items_of(result)
    types = tuple(map(_type, items, (needs_data and _traced(request)) or items))
    results = [item for item in items if isinstance(item, torch.Tensor)]
    storages = {item.untyped_storage()._cdata for item in results}
    _ = [item.untyped_storage().data_ptr() for item in results]  # raises if a private operator gave no real storage
    shared = (at for at, x in enumerate(operands) if torch.is_tensor(x) and x.untyped_storage()._cdata in storages)
    return Outcome(
        types,
        isinstance(result, tuple | list),
        next(shared, None),
        written,
        all(item.is_contiguous() for item in results),
        any(0 in item.stride() for item in results),
        draws,
        any(f"{path}(" in request.code for path in control_flow.QUICK) or None in extents(types),
    )


def observe(request: ProbeRequest) -> Outcome | Misfit:
    try:
        with torch.no_grad(), plain_cond(), torch.autocast("cpu") if request.autocast else nullcontext():
            return _observed(request)
    except Misfit as misfit:
        return misfit
    except Exception as error:
        return Misfit(f"{type(error).__name__}: {str(error).partition(chr(10))[0]}")
