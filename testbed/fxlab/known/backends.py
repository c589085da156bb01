"""Known findings in `aot_eager` and Inductor, which is built on it."""

from fxlab.known.facts import storage
from fxlab.known.records import Evidence, Known
from fxlab.oracles.mismatch import Symptom

_AOT = ("aot_eager", "inductor")


def _dropout_copies(e: Evidence) -> bool:
    idle = e.facts.idle_dropouts
    if e.shows(Symptom.UNSHARES):
        return any(storage(output) in idle for output in e.outputs)
    return e.wrong_result and bool(idle & e.facts.written_storages)


def _write_through_expand(e: Evidence) -> bool:
    expanded = {storage(ran.results[0]) for ran in e.facts.steps if ran.step.op in ("expand", "expand_as")}
    return e.wrong_result and bool(expanded & e.facts.written_storages)


KNOWN = (
    Known("aot_dropout_copies", _AOT, _dropout_copies),
    Known("aot_write_through_expand", _AOT, _write_through_expand),
    Known("aot_drops_unused_draw", _AOT, lambda e: e.wrong_result and e.facts.has_unused_draw, in_contract=False),
)
