"""Reads the installed torch's OpInfo, and writes the calls that suit a program to the file named on the command line.

It has a process of its own: importing OpInfo takes seconds, and freezes the flags in `torch.backends`.
"""

import json
import random
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial, reduce
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fxgen.calls.isolation import isolated
from fxgen.ops.opinfo.transcribing import transcribed
from fxgen.program.expressions import Spelling

_SAMPLES_READ, _SAMPLES_TRIED, _CALLS_KEPT = 40, 6, 4  # of each OpInfo
_CORE_TRIES, _CORE_CALLS_KEPT = 4, 2  # of each way to call a core ATen overload; of the overload
_MOST_ELEMENTS = 2048
Record = tuple[str, dict[str, Any]]


def _spellings(name: str) -> Iterator[tuple[Spelling, str]]:
    """An OpInfo's own callable is often a wrapper, so its name decides what a program calls."""
    for path in (name, f"torch.{name}"):
        found = reduce(lambda owner, part: getattr(owner, part, None), path.split(".")[1:], torch)  # type: ignore
        if path.startswith("torch.") and callable(found):
            yield Spelling.FUNCTION, path.replace("torch.nn.functional", "F")
    if hasattr(torch.Tensor, name):
        yield Spelling.METHOD if callable(getattr(torch.Tensor, name)) else Spelling.ATTRIBUTE, name
    if not name.startswith("__") and hasattr(torch.ops.aten, name):
        yield Spelling.FUNCTION, f"torch.ops.aten.{name}"


def _tensors(*values: Any) -> list[torch.Tensor]:
    return [x for x in tree_leaves(values) if isinstance(x, torch.Tensor)]


def _is_small(*values: Any) -> bool:
    return all(0 < x.numel() <= _MOST_ELEMENTS for x in _tensors(values))


def _varied_samples(info: Any, dtype: torch.dtype) -> list[Any]:
    """Small samples, taking the different ways to call the operator in turn."""
    groups: dict[str, list[Any]] = {}
    # Not `sample_inputs`, which spends far longer looking for a test on the stack.
    samples = info.sample_inputs_func(info, "cpu", dtype, False)
    for sample in islice((each for each in samples if _is_small(each.input, each.args, each.kwargs)), _SAMPLES_READ):
        values = (*sample.args, *sample.kwargs.values())
        way = [*sample.kwargs, *(value if isinstance(value, str) else type(value) for value in values)]
        groups.setdefault(repr(way), []).append(sample)
    rng = random.Random(0)
    shuffled = [rng.sample(group, len(group)) for group in groups.values()]
    return [sample for row in zip_longest(*shuffled) for sample in row if sample is not None]


@cache
def _core_overloads(packet: Any) -> list[Any]:
    overloads = [getattr(packet, name) for name in packet.overloads()]
    return [overload for overload in overloads if torch.Tag.core in overload.tags]


class _CoreCalls(TorchDispatchMode):
    """The calls of ATen operators that have a core overload. Some occur only in a backward pass."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, Any, Any]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls += [(overload, args, kwargs or {}) for overload in _core_overloads(func.overloadpacket)]
        return func(*args, **(kwargs or {}))


def _core_calls(info: Any, sample: Any) -> list[tuple[Any, Any, Any]]:
    with suppress(Exception), (watcher := _CoreCalls()):
        for x in _tensors(sample.input, sample.args) if info.supports_autograd else ():
            x.requires_grad_(x.is_floating_point())
        for result in _tensors(info.op(sample.input, *sample.args, **sample.kwargs))[:1]:
            result.backward(torch.ones_like(result))
    return watcher.calls


def _core_records(info: Any, sample: Any, dtype: torch.dtype, tries: Counter[str]) -> Iterator[Record]:
    for overload, args, kwargs in _core_calls(info, sample):
        name = str(overload)
        way = f"{name} {[*map(type, args), *kwargs]}"
        if tries[name] >= _CORE_CALLS_KEPT or tries[way] >= _CORE_TRIES or not _is_small(args):
            continue
        tries[way] += 1
        with suppress(Exception):
            record = transcribed(name, Spelling.FUNCTION, f"torch.ops.{name}", args, kwargs, dtype)
            tries[name] += 1
            # Operators below the public ones trust their arguments.
            yield name, record | {"exact": True}


def _records(info: Any, core_tries: Counter[str]) -> Iterator[Record]:
    supported = info.supported_dtypes("cpu")
    dtype = next((dtype for dtype in (torch.float32, torch.int32, torch.int64) if dtype in supported), None)
    if dtype is None:
        return
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)
    kept, pointwise = 0, isinstance(info, UnaryUfuncInfo | BinaryUfuncInfo)
    for sample in _varied_samples(info, dtype)[:_SAMPLES_TRIED]:
        for spelling, target in _spellings(info.name) if kept < _CALLS_KEPT // (1 + pointwise) else ():
            with suppress(Exception):
                record = transcribed(info.name, spelling, target, (sample.input, *sample.args), sample.kwargs, dtype)
                yield info.name, record | {"pointwise": pointwise}
                kept += 1
                break
        yield from _core_records(info, sample, dtype, core_tries)


def _progress(infos: Sequence[Any]) -> Iterator[list[Record]]:
    core_tries: Counter[str] = Counter()
    for info in infos:
        records: list[Record] = []
        with suppress(Exception):
            records.extend(_records(info, core_tries))
        yield records


def harvest() -> dict[str, list[dict[str, Any]]]:
    """The calls of each operator, by its name in OpInfo or, for a core overload, in ATen."""
    catalogue: dict[str, list[dict[str, Any]]] = {}
    remaining = list(op_db)
    while remaining:
        done, _ = isolated(partial(_progress, remaining))
        remaining = remaining[len(done) + 1 :]  # the next one crashed
        for name, record in (each for records in done for each in records):
            if record not in catalogue.setdefault(name, []):
                catalogue[name].append(record)
    return catalogue


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(harvest(), sort_keys=True))
