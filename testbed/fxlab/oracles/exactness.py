"""Two optional oracles that allow no freedom: eager's strides, and eager's bits."""

from collections.abc import Iterator

import torch

from fxlab.oracles.mismatch import Mismatch, Symptom, rerun
from fxlab.oracles.sides import Sides, describe
from fxlab.oracles.state import widened


def other_strides(actual: torch.Tensor, expected: torch.Tensor) -> str | None:
    """The strides of an empty tensor mean nothing, nor does that of a dimension of size 1."""
    strides = zip(expected.shape, actual.stride(), expected.stride())
    if expected.numel() and any(size > 1 and found != wanted for size, found, wanted in strides):
        return f"has strides {actual.stride()}, but eager's has {expected.stride()}"
    return None


def other_bits(actual: torch.Tensor, expected: torch.Tensor) -> str | None:
    """One NaN is as good as another, but zeros keep their sign."""
    actual, expected = widened(torch.as_tensor(actual)), widened(torch.as_tensor(expected))
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    if expected.is_floating_point():
        same &= (actual.signbit() == expected.signbit()) | expected.isnan()
    return None if same.all() else "isn't bit for bit eager's"


def check_strides(sides: Sides) -> Iterator[Mismatch]:
    for key in sides.keys:
        wanted, found = sides.expected.live.get(key), sides.actual.live.get(key)
        if wanted is not None and found is not None and (problem := other_strides(found, wanted)):
            in_script = rerun(other_strides, *sides.sources(key))
            yield Mismatch("strides", Symptom.STRIDES, f"{describe(key)} {problem}", in_script, (key,))


def check_bits(sides: Sides) -> Iterator[Mismatch]:
    for key, (wanted, found) in sides.pairs.items():
        if problem := other_bits(found, wanted):
            in_script = rerun(other_bits, *sides.sources(key))
            yield Mismatch("bitwise", Symptom.BITS, f"{describe(key)} {problem}", in_script, (key,))
