"""Which rule made a step, and what it chose."""

import ast
from collections.abc import ItemsView, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cache, lru_cache
from typing import Any, NamedTuple

import torch

from fxgen.program.expressions import OMIT, Marker

SIMPLEST: Any = Marker.SIMPLEST


class StepKind(Enum):
    """Where a step's rule comes from."""

    BUILT_IN = ""
    IMPORTED = "call"  # a call that was read from an example
    USER = "op"  # a user's `Op`
    REGISTERED = "registered"  # made from an operator's schema, or from one entry of OpInfo


class RuleId(NamedTuple):
    """A rule's identity. Its `key` is what tables and stored programs call it."""

    operator: str
    kind: StepKind = StepKind.BUILT_IN
    namespace: str = ""  # of a registered operator
    overload: str = ""  # of a registered operator; or the number that tells a user's operators apart

    @property
    def key(self) -> str:
        suffix = (f"{self.namespace}." if self.kind is StepKind.REGISTERED else self.kind.value) + self.overload
        return f"{self.operator}#{suffix}" if suffix else self.operator


@cache
def rule_id(key: str) -> RuleId:
    operator, _, suffix = key.partition("#")
    if "." in suffix:
        return RuleId(operator, StepKind.REGISTERED, *suffix.split(".", 1))
    if suffix[-1:].isdigit():
        return RuleId(operator, StepKind.USER, overload=suffix.removeprefix(StepKind.USER.value))
    return RuleId(operator, StepKind(suffix))


def same(first: Any, second: Any) -> bool:
    """Whether two choices are one. To type promotion, `2`, `2.0` and `True` differ; and NaN is NaN."""
    return first is second or repr(first) == repr(second)


@dataclass(frozen=True, repr=False)
class Verbatim:
    """A stored choice that is no literal. It is the `same` as the value that it was written from."""

    text: str

    def __repr__(self) -> str:
        return self.text


_NAMED: dict[str, Any] = {
    repr(x): x for x in vars(torch).values() if isinstance(x, torch.dtype | torch.memory_format | torch.layout)
}
_NAMED |= {repr(x): x for x in (OMIT, SIMPLEST, *map(float, ("inf", "-inf", "nan")))}


@lru_cache(maxsize=4096)
def parse_choice(text: str) -> Any:
    """The value that has this `repr`."""
    with suppress(ValueError, SyntaxError):
        if repr(value := ast.literal_eval(text)) == text:
            return value
    return _NAMED.get(text, Verbatim(text))


class Choices(Mapping[str, Any]):
    """What a rule chose, by name. It is never changed, and compares its values with `same`."""

    __slots__ = ("_values",)

    def __init__(self, values: Mapping[str, Any] | None = None) -> None:
        self._values = dict(values or {})

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self._values.get(name, default)

    def items(self) -> ItemsView[str, Any]:
        return self._values.items()

    def has(self, name: str, value: Any) -> bool:
        return name in self._values and same(self._values[name], value)

    def without(self, *names: str) -> "Choices":
        return Choices({name: value for name, value in self.items() if name not in names})

    def __or__(self, other: Mapping[str, Any]) -> "Choices":
        return Choices(self._values | dict(other.items()))

    def spelled(self) -> tuple[tuple[str, str], ...]:
        """As they are stored. These pairs can be hashed and sorted."""
        return tuple((name, repr(value)) for name, value in self.items())

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Choices) and self.spelled() == other.spelled())

    def __hash__(self) -> int:
        return hash(self.spelled())

    def __repr__(self) -> str:
        return f"Choices({self._values})"


NO_CHOICES = Choices()
