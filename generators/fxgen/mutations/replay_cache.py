"""What replaying a step gave before. An edit leaves most steps and their operands as they were."""

from dataclasses import fields
from operator import attrgetter
from typing import Any

from fxgen.grow.builder import Builder, Value
from fxgen.program.records import Step

_MOST_ENTRIES = 2_000
_of_value = attrgetter(*(field.name for field in fields(Value)))
_of_leaf = attrgetter("kind", "fill", "layout", "code", "traits")
_entries: dict[tuple[Any, ...], Any] = {}


class _WatchedRandom:
    def __init__(self, rng: Any) -> None:
        self.rng, self.was_used = rng, False

    def __getattr__(self, name: str) -> Any:
        self.was_used = True
        return getattr(self.rng, name)


def _key(b: Builder, step: Step) -> tuple[Any, ...]:
    """All that a rule goes by, if it draws nothing."""
    values, leaves = b.values, b.leaves
    operands = [values[value] for value in step.operands if value in values]
    facts = [(_of_value(x), x.base in leaves and _of_leaf(leaves[x.base])) for x in operands]
    hint = step.op, step.operation.code, step.operands, repr(step.choices), step.scope, *step.ids
    return id(b.settings), b.training, *hint, *facts, *b.bindings.values(), *b.minimums.items()


def replay(b: Builder, step: Step) -> None:
    """As `b.replay`. A replay is kept only if it drew nothing, so a seed gives the same programs with any cache."""
    if b.split or b.full or step.condition:
        b.replay(step)
    elif known := _entries.get(key := _key(b, step)):
        made, b.rules_used[step.op], results, minimums, _ = known
        b.record(made.operands, made.choices)
        b.steps.append(made)
        b.minimums.update(minimums)
        for facts in results:
            b.values[facts[0]] = value = Value(*facts)
            b.pool.append(value)
        if made.writes is not None:
            b.note_write(b.values[made.writes], any(b.values[value].grad for value in made.operands))
    else:
        b.rng = watched = _WatchedRandom(b.rng)  # type: ignore[assignment]
        next_id = b.next_id
        try:
            results = list(map(_of_value, b.replay(step)))
        finally:
            b.rng = watched.rng
        made = b.steps[-1]
        may_write_twice = made.writes is not None and b.rule.family != "write"
        if not (watched.was_used or b.next_id != next_id or b.split or may_write_twice or made.condition):
            if len(_entries) >= _MOST_ENTRIES:
                _entries.clear()
            # It holds the settings, so that no others get their identity.
            _entries[key] = made, b.rules_used[step.op], results, dict(b.minimums), b.settings
