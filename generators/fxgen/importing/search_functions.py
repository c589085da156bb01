"""A pattern from `register_replacement`, by way of the function that it was traced from.

Its tree has lost every number, and the matcher compares those later. The example inputs are lost too, so they are
guessed.
"""

import inspect
import random
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from fxgen.calls.isolation import isolated
from fxgen.importing import pattern_trees
from fxgen.importing.guessing import FailedGuess, fitted
from fxgen.importing.outline import Outline, outline_of
from fxgen.importing.wildcards import TENSORS, likeliest
from fxgen.program.contents import tensor
from fxgen.program.records import Type

_OTHER_DTYPES = tuple(Type((4, 4), dtype) for dtype in ("bfloat16", "float8_e4m3fn"))
_HALVES = ("bfloat16", "float16")


class SearchFunction(NamedTuple):
    fn: Callable[..., Any]
    names: list[str]  # of its arguments, once they are flattened
    structure: Any
    numbers: dict[str, Any]  # the arguments that aren't tensors
    trace: Callable[..., Any]
    pattern: Any

    def __call__(self, *flat: Any) -> Any:
        return self.fn(*self.structure.unflatten(flat))


def _search_of(entry: Any) -> SearchFunction | None:
    """`register_replacement` leaves it in the closure of the entry's check."""
    held = inspect.getclosurevars(entry.extra_check).nonlocals if isinstance(entry.extra_check, FunctionType) else {}
    if not {"search_fn", "argnames_static", "trace_fn"} <= held.keys():
        return None
    specs = getattr(held.get("initial_arg_info"), "arg_specs", {})
    nested = [
        specs[name].unflatten([name] * specs[name].num_leaves) if specs else name for name in held["argnames_static"]
    ]
    names, structure = pytree.tree_flatten(nested)
    return SearchFunction(
        held["search_fn"], names, structure, held.get("scalar_workaround") or {}, held["trace_fn"], entry.pattern
    )


def _made(guesses: list[Any]) -> list[Any]:
    def value(seed: int, kind: Type) -> torch.Tensor:
        return tensor(kind.shape or (), getattr(torch, kind.dtype), seed, 2 if kind.dtype == "int64" else "normal")

    return [value(seed, guess) if isinstance(guess, Type) else guess for seed, guess in enumerate(guesses)]


class _Progress(TorchFunctionMode):
    """Counts calls, and knows which inputs each tensor came from."""

    def __init__(self, inputs: list[Any]) -> None:
        super().__init__()
        self.calls, self.suspects = 0, list(range(len(inputs)))
        self.sources = {id(value): (value, [at]) for at, value in enumerate(inputs) if isinstance(value, torch.Tensor)}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        known = (self.sources.get(id(item), (None, []))[1] for item in pytree.tree_leaves((args, kwargs)))
        self.suspects = suspects = sorted({at for sources in known for at in sources}) or self.suspects
        result = func(*args, **(kwargs or {}))
        self.calls += 1
        self.sources |= {id(item): (item, suspects) for item in pytree.tree_leaves(result) if torch.is_tensor(item)}
        return result


def _guessed(search: SearchFunction, seed: int) -> list[Any]:
    def attempt(guesses: list[Any]) -> list[Any] | FailedGuess:
        progress = _Progress(inputs := _made(guesses))
        try:
            with progress, torch.no_grad():
                search(*inputs)
        except Exception as error:
            return FailedGuess(progress.calls, progress.suspects, f"{type(error).__name__}: {error}".partition("\n")[0])
        return guesses

    def options(name: str) -> list[Any]:
        return (
            [search.numbers[name]]
            if name in search.numbers
            else [*likeliest(TENSORS, f"norm {name.lower()}"), *_OTHER_DTYPES]
        )

    # A user's kernel may trust the shapes that it is given.
    found, _ = isolated(lambda: [fitted(attempt, list(map(options, search.names)), random.Random(seed), not seed)])
    if not found:
        raise ValueError("no inputs were found on which it runs")
    return found[0]


def _registered(search: SearchFunction) -> list[Any] | None:
    """Inductor does keep the examples of its own precompiled patterns."""
    known = getattr(sys.modules["torch._inductor.pattern_matcher"], "_known_precompiled_patterns", ())
    if (examples := next((row[1] for row in known if row[-1] is search.pattern), None)) is None:
        return None
    kinds = (Type(tuple(x.shape), str(x.dtype).removeprefix("torch.")) for x in pytree.tree_leaves(examples))
    return [search.numbers[name] if name in search.numbers else next(kinds) for name in search.names]


def _matches(search: SearchFunction, guesses: list[Any]) -> bool:
    with suppress(Exception):
        graph = search.trace(search, _made(guesses)).graph
        return bool(search.pattern.match(graph.output_node().all_input_nodes[0]))
    return False


def _in_its_precision(search: SearchFunction, guesses: list[Any]) -> list[Any]:
    """A cast to the dtype that a tensor has leaves no node, so the pattern says what its example's precision was."""

    def lowered(dtype: str, kept: tuple[str, ...]) -> list[Any]:
        return [
            guess._replace(dtype=dtype)
            if getattr(guess, "dtype", "") == "float32" and not name.endswith(kept)
            else guess
            for name, guess in zip(search.names, guesses)
        ]

    candidates = [guesses, *(lowered(dtype, kept) for dtype in _HALVES for kept in (("scale", "scales"), ()))]
    return next((candidate for candidate in candidates if _matches(search, candidate)), guesses)


def outline_of_entry(entry: Any, seed: int) -> Outline:
    """An entry of Inductor's matcher as a graph. Its tree serves where it has no search function."""
    if not (search := _search_of(entry)):
        return pattern_trees.outline(entry.pattern, seed)
    guesses = _registered(search) or _in_its_precision(search, _guessed(search, seed))
    inputs = _made(guesses)
    tensors = [at for at, value in enumerate(inputs) if isinstance(value, torch.Tensor)]

    def on_tensors(*given: torch.Tensor) -> Any:
        replaced = dict(zip(tensors, given))
        return search(*(replaced.get(at, value) for at, value in enumerate(inputs)))

    given = [inputs[at] for at in tensors]
    if not any(isinstance(target, torch._ops.OpOverload) for target in pattern_trees.targets_in(search.pattern)):
        return outline_of(search.trace(search, inputs), inputs)
    # As it was written, with `matmul` and `softmax` whole: capture takes them apart as the matcher's trace did.
    return outline_of(make_fx(on_tensors, pre_dispatch=True)(*given), given)
