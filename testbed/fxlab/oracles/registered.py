"""Another package's oracles. Each is a function of torch alone that says what is wrong, so a reproducer can call it."""

from collections.abc import Callable, Iterator
from typing import Any

from fxlab.oracles.mismatch import Mismatch, Symptom, rerun
from fxlab.oracles.sides import Rewrite, Sides, describe


def on_call(name: str, test: Callable[[Any, Any], Any], sides: Sides) -> Iterator[Mismatch]:
    for key, (wanted, found) in sides.pairs.items():
        if problem := test(found, wanted):
            yield Mismatch(name, Symptom.VALUE, f"{describe(key)} {problem}", rerun(test, *sides.sources(key)), (key,))


def on_graph(name: str, test: Callable[[Any], Any], rewrite: Rewrite) -> Iterator[Mismatch]:
    if rewrite.touched and (problem := test(rewrite.module)) and not test(rewrite.untouched.module):
        yield of_graph(name, test, problem)


def of_graph(name: str, test: Callable[[Any], Any], problem: Any) -> Mismatch:
    return Mismatch(name, Symptom.UNVERIFIED, str(problem), rerun(test, "graph"), origin=name)
