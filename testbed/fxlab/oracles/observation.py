"""Running a callable and recording everything that a caller could notice."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, fields, is_dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from fxgen.toolkit import on_ranks
from fxlab.oracles.interpreting import generators, seed_generators
from fxlab.oracles.mismatch import Key
from fxlab.oracles.settings import put_back, settings_of_torch
from fxlab.oracles.state import TensorAttribute, identical
from fxlab.oracles.tolerance import Tolerance
from fxlab.timing import subject_at_work, timed


class OnRanks(NamedTuple):
    """The (args, kwargs) of rank 0, for a program that has collectives."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Probe(NamedTuple):
    """One call to make."""

    inputs: Callable[[], tuple[Sequence[Any], Mapping[str, Any]]]  # fresh on each use
    seed: int
    breaking: bool = False  # if eager raises on it, the graph must too
    given: bool = False  # the user chose the inputs
    extreme: bool = False  # they hold infinities or NaN


@dataclass
class Runnable:
    call: Callable[..., Any]
    state: dict[str, TensorAttribute]  # by the reference's names
    private: Sequence[TensorAttribute] = ()  # other tensors to put back between runs
    context: Callable[[], AbstractContextManager[Any]] = subject_at_work
    # Makes a context in which a dispatch mode sees its operators. None if they are compiled out of sight.
    watch: Callable[[Any], AbstractContextManager[Any]] | None = lambda mode: mode
    finite: bool = False  # it answers only for finite values
    tolerance: Tolerance = Tolerance()

    def reset(self) -> None:
        for slot in (*self.state.values(), *self.private):
            slot.restore()

    @contextmanager
    def restored(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.reset()


@dataclass
class Observation:
    error: Exception | None = None
    structure: Any = None
    values: dict[Key, torch.Tensor] = field(default_factory=dict)  # copies
    live: dict[Key, torch.Tensor] = field(default_factory=dict)  # the tensors themselves, for aliasing and strides
    written: set[str] = field(default_factory=set)  # attributes
    written_inputs: set[str] = field(default_factory=set)
    random_state: bytes | None = None  # None if the call drew nothing
    left_changed: tuple[str, ...] = ()  # torch's global settings, which have since been put back


def named_leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Leaves with the source that reaches them.

    Torch's pytree doesn't serve here. It names a named tuple's items otherwise than those of the plain tuple that a
    graph may give in its place, and takes a container that nobody has registered for a leaf.
    """
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from named_leaves(item, f"{path}[{key!r}]")
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from named_leaves(item, f"{path}[{index}]")
    elif is_dataclass(value):
        for part in fields(value):
            yield from named_leaves(getattr(value, part.name, None), f"{path}.{part.name}")
    else:
        yield path, value


def copied_inputs(value: Any) -> Any:
    """With their strides and shared storage, but no autograd history."""
    memo = {id(x): x.detach() for _, x in named_leaves(value) if isinstance(x, torch.Tensor)}
    return copy.deepcopy(value, dict(zip(memo, copy.deepcopy(list(memo.values())))))


def is_placeholder(x: torch.Tensor) -> bool:
    """Whether it is one of those that a capture traces with. A pass that stores one leaves a graph with no values."""
    return type(x).__name__ in ("FakeTensor", "FunctionalTensor") or torch._is_functional_tensor(x)


def outline(value: Any) -> Any:
    """The value with each tensor or number replaced by the name of its type."""
    if isinstance(value, Mapping):
        return {key: outline(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(outline, value))
    if value is None or isinstance(value, str | torch.dtype):
        return value
    if isinstance(value, torch.Tensor):
        return "a fake or functional tensor" if is_placeholder(value) else "Tensor"
    return type(value).__name__


def _random_state() -> bytes:
    return b"".join(generator.get_state().numpy().tobytes() for generator in generators())


@lru_cache(maxsize=1024)
def _seeded_state(seed: int, devices: int) -> bytes:
    """The state just after seeding, which is when this is called. It depends on nothing but the arguments."""
    return _random_state()


def uneven_loss(outputs: Any) -> Any:
    """A scalar that weighs each element differently, so that no gradient cancels by symmetry."""
    tensors = [out for out in outputs if isinstance(out, torch.Tensor) and out.requires_grad]
    terms = [(out.real + 2 * out.imag if out.is_complex() else out).double() for out in tensors]
    return sum((out * torch.arange(1, out.numel() + 1, device=out.device).view(out.shape).cos()).sum() for out in terms)


def _gradients(outputs: Sequence[Any], sources: dict[str, torch.Tensor]) -> dict[Key, torch.Tensor]:
    total = uneven_loss(outputs)
    wanted = {name: source for name, source in sources.items() if source.requires_grad}
    found: dict[str, Any] = {}
    if isinstance(total, torch.Tensor) and wanted:
        found = dict(zip(wanted, torch.autograd.grad(total, list(wanted.values()), allow_unused=True)))
    return {
        ("gradient", name): torch.zeros_like(source) if found.get(name) is None else found[name]
        for name, source in sources.items()
    }


def observe_one(
    runnable: Runnable, probe: Probe, gradients: bool = False, mode: AbstractContextManager[Any] | None = None
) -> Observation:
    args, kwargs = given = probe.inputs()
    call = runnable.call
    if isinstance(given, OnRanks):
        # Backward would run on one rank alone.
        call, gradients = on_ranks(call, [slot.read() for slot in (*runnable.state.values(), *runnable.private)]), False
    inputs = {path: x for path, x in named_leaves([*args, *kwargs.values()]) if isinstance(x, torch.Tensor)}
    sources = {}
    if gradients:
        sources = {path: x.requires_grad_() for path, x in inputs.items() if x.is_floating_point()}
        sources |= {path: slot.read() for path, slot in runnable.state.items() if slot.original.requires_grad}
    seed_generators(probe.seed)
    seen, seeded = Observation(), _seeded_state(probe.seed, len(generators()))
    versions = {path: x._version for path, x in inputs.items() if not x.is_inference()}
    watching = runnable.watch(mode) if mode and runnable.watch else nullcontext()
    try:
        with timed("runs"), runnable.context(), torch.set_grad_enabled(gradients), watching:
            settings = settings_of_torch()
            try:
                result = call(*args, **kwargs)
            finally:
                seen.left_changed = put_back(settings)
            outputs = dict(named_leaves(result))
            if gradients:
                seen.values |= _gradients(list(outputs.values()), sources)
    except Exception as error:
        return Observation(error)
    seen.structure = outline(result)
    seen.written_inputs = {path for path, version in versions.items() if inputs[path]._version != version}
    seen.random_state = None if (after := _random_state()) == seeded else after
    for path, value in outputs.items():
        if isinstance(value, torch.Tensor) and not is_placeholder(value):
            seen.live["output", path] = value
        elif isinstance(value, int | float):
            seen.values["output", path] = torch.tensor(value, dtype=torch.float64 if type(value) is float else None)
    seen.live |= {("input", path): value for path, value in inputs.items()}
    seen.values |= {key: value.detach().clone() for key, value in seen.live.items()}
    for path, slot in runnable.state.items():
        seen.live["state", path] = value = slot.read()
        if not identical(value, slot.initial):
            seen.written.add(path)
        seen.values["state", path] = value.detach().clone() if path in seen.written else slot.initial
    return seen


def observe(runnable: Runnable, probes: Sequence[Probe], gradients: bool = False) -> list[Observation]:
    """Makes the calls in order. The callable's state is left as it was."""
    with runnable.restored():
        return [observe_one(runnable, probe, gradients) for probe in probes]
