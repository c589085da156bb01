"""Writing a run's metadata to a graph and its children, so that nothing that the run contradicts is left."""

from typing import Any

from torch import fx
from torch._subclasses.fake_tensor import FakeTensorMode

from fxlab.passes._shapes.children import every_node
from fxlab.passes._shapes.fake import new_fake_mode, run_fake
from fxlab.passes._shapes.from_data import RealRun
from fxlab.passes._shapes.metadata import fingerprint
from fxlab.passes._shapes.old_values import Agreement, fake_inputs, fake_mode_of
from fxlab.passes._shapes.walker import Note, ShapeError, Walker, log

_DESCRIPTION = ("tensor_meta", "type")
_VALUE = ("val", "unbacked_bindings")


def renewed_values(
    gm: fx.GraphModule, inputs: list[Any], run: Walker, adopted: FakeTensorMode | None, *, keep_symbols: bool
) -> dict[fx.Node, Note] | None:
    """After a run that made no values: None if the graph's own still hold, and otherwise new ones.

    Those keep the symbols of the graph's inputs where that is true to the run, or always with `keep_symbols`.
    """
    stale = Agreement(run).first_dissent((node, node.meta.get("val")) for node in run.notes)
    if stale is None:
        return None
    log.debug("the run contradicts the 'val' of %s, so every 'val' is made again", stale.name)
    own = fake_mode_of(gm)
    attempts = [] if keep_symbols else [(adopted or own or new_fake_mode(), False)]
    if own is not None and (keep_symbols or (adopted in (None, own) and stale.op != "placeholder")):
        attempts.insert(0, (own, True))
    for mode, keeps in attempts:
        try:
            fakes = fake_inputs(gm, inputs, mode, keep_symbols=keeps)
            notes = run_fake(gm, fakes, mode, RealRun(gm, inputs), symbolic=True)[1].notes
        except ShapeError as error:
            if keep_symbols:
                raise
            log.debug("no 'val' could be made: %s", error)
            continue
        if keep_symbols or Agreement(run).first_dissent((node, note["val"]) for node, note in notes.items()) is None:
            return notes
    return {}


def record(gm: fx.GraphModule, descriptions: dict[fx.Node, Note], values: dict[fx.Node, Note] | None) -> None:
    """With no `values`, the graph keeps its own. A node that didn't run keeps its value if the inputs keep theirs."""
    inputs = gm.graph.find_nodes(op="placeholder")
    keeps_others = values is None or (bool(values) and all(_is_unchanged(node, values[node]) for node in inputs))
    for node in every_node(gm):
        _update(node, descriptions.get(node), _DESCRIPTION)
        if values is not None and (node in values or not keeps_others):
            _update(node, values.get(node), _VALUE)


def _is_unchanged(node: fx.Node, note: Note) -> bool:
    old, new = node.meta.get("val"), note["val"]
    return getattr(old, "fake_mode", None) is getattr(new, "fake_mode", None) and fingerprint(old) == fingerprint(new)


def _update(node: fx.Node, note: Note | None, keys: tuple[str, ...]) -> None:
    meta = node.meta
    for key in keys:
        if note is None or note[key] is None:
            meta.pop(key, None)
        else:
            meta[key] = note[key]
