"""The generator's source of randomness."""

import random
from bisect import bisect
from collections.abc import Sequence
from typing import Any, TypeVar

T = TypeVar("T")


class Dice(random.Random):
    """A program takes about a hundred draws. `Random.choice` spends three calls on exactness that they don't need."""

    def choice(self, options: Any) -> Any:
        return options[int(self.random() * len(options))]


def weighted(rng: random.Random, options: Sequence[T], cumulative: Sequence[float]) -> T:
    return options[bisect(cumulative, rng.random() * cumulative[-1], 0, len(options) - 1)]
