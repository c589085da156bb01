"""Neither a pass nor its graph may leave torch's global settings changed."""

from collections.abc import Iterator, Sequence

from fxlab.oracles.mismatch import Check, Mismatch, Symptom
from fxlab.oracles.settings import changed_since, settings_of_torch
from fxlab.oracles.sides import Sides


def left_behind(culprit: str, changed: Sequence[str]) -> Mismatch:
    message = f"{culprit} leaves {' and '.join(changed)} changed"
    in_script = Check(
        f"assert not changed_since(settings), {message!r}", (changed_since, settings_of_torch),
        before="settings = settings_of_torch()",
    )  # fmt: skip
    return Mismatch("globals", Symptom.LEFTOVER, message, in_script, origin=changed[0])


def check(sides: Sides) -> Iterator[Mismatch]:
    if changed := [name for name in sides.actual.left_changed if name not in sides.expected.left_changed]:
        yield left_behind("the graph", changed)
