"""The scope that was open when each autograd node of one thread was made."""

from array import array
from bisect import bisect_right

from fxlab.tracing._tracker._names import GLOBAL, Scope

_Pattern = tuple[tuple[int, ...], tuple[Scope, ...]]


class Timeline:
    """A step function from node numbers to scopes.

    Any old graph may still be run backward, so nothing can be forgotten. But training steps repeat: each finished
    stretch is kept as its first number and a shared pattern, 16 bytes whatever the model's size.
    """

    def __init__(self) -> None:
        self._numbers = [0]
        self._scopes = [GLOBAL]
        self._starts = array("Q")
        self._stretches: list[_Pattern] = []
        self._patterns: dict[_Pattern, _Pattern] = {}

    def mark(self, number: int, scope: Scope) -> None:
        """Nodes from `number` on belong to `scope`."""
        if number == self._numbers[-1]:
            self._scopes[-1] = scope
        else:
            self._numbers.append(number)
            self._scopes.append(scope)

    def finish_stretch(self) -> None:
        numbers, scopes = self._numbers, self._scopes
        if len(numbers) > 1:
            start = numbers[0]
            pattern = (tuple([number - start for number in numbers[:-1]]), tuple(scopes[:-1]))
            self._stretches.append(self._patterns.setdefault(pattern, pattern))
            self._starts.append(start)
            self._numbers, self._scopes = numbers[-1:], scopes[-1:]

    def scope_at(self, number: int) -> Scope:
        if number >= self._numbers[0]:
            return self._scopes[bisect_right(self._numbers, number) - 1]
        stretch = bisect_right(self._starts, number) - 1
        offsets, scopes = self._stretches[stretch]
        return scopes[bisect_right(offsets, number - self._starts[stretch]) - 1]
