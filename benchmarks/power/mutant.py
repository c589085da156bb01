"""The record that pairs a faulty pass with its twin."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any


@dataclass(frozen=True)
class Mutant:
    """`changes_rounding` marks a twin that reorders arithmetic on purpose.

    Other twins may still move the last bit, because a kernel's order of summation follows its input's strides.
    """

    name: str
    category: str
    ir: str
    bug: str
    faulty: Callable[..., Any]
    twin: Callable[..., Any]
    changes_rounding: bool


def pair(category: str, function: Callable[..., Any], ir: str, bug: str, *, rounds: bool = False) -> Mutant:
    """Bind the `buggy` flag of `function` both ways."""
    faulty, twin = partial(function, buggy=True), partial(function, buggy=False)
    return Mutant(function.__name__, category, ir, bug, faulty, twin, rounds)
