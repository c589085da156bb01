"""Which outputs share memory with inputs, written state, each other or an earlier call's outputs."""

from collections.abc import Collection, Iterator

import torch

from fxlab.oracles.mismatch import Check, Key, Mismatch, Symptom
from fxlab.oracles.observation import Observation
from fxlab.oracles.sides import Sides, describe

Pair = tuple[Key, Key]


def overlap(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Disjoint parts of one allocation don't count: no write to one shows in the other."""

    def bytes_of(x: torch.Tensor) -> torch.Tensor:
        count = x.untyped_storage().nbytes() // x.itemsize
        starts = torch.arange(count).as_strided(x.shape, x.stride(), x.storage_offset()).flatten() * x.itemsize
        return (starts[:, None] + torch.arange(x.itemsize)).flatten()

    if first.untyped_storage().data_ptr() != second.untyped_storage().data_ptr():
        return False
    return first.data_ptr() == second.data_ptr() or bool(torch.isin(bytes_of(first), bytes_of(second)).any())


def _pairs(tensors: dict[Key, torch.Tensor]) -> set[Pair]:
    groups: dict[int, list[Key]] = {}
    for key, x in tensors.items():
        # A subclass that does its own dispatch only wraps other tensors, and has no memory to compare.
        if type(x).__torch_dispatch__ is torch.Tensor.__torch_dispatch__ and x.numel() and x.layout == torch.strided:
            groups.setdefault(x.untyped_storage().data_ptr(), []).append(key)
    return {
        (key, other)
        for keys in groups.values()
        for key in keys
        for other in keys
        if key[0] == "output" and (other[0] != "output" or key < other) and overlap(tensors[key], tensors[other])
    }


def _aliases(seen: Observation, earlier: Observation | None) -> set[Pair]:
    before = {("earlier", path): x for (group, path), x in earlier.live.items() if group == "output"} if earlier else {}
    return _pairs(seen.live | before)


def _changed_alias(sides: Sides, written: Collection[str]) -> tuple[Pair, bool] | None:
    """A pair that shares memory on one side only, and whether that side is the graph's."""
    wanted, found = _aliases(sides.expected, sides.earlier_expected), _aliases(sides.actual, sides.earlier_actual)
    if wanted == found:
        return None
    # A weight that is never written may be copied, folded or renamed.
    frozen = {pair for pair in wanted | found if pair[1][0] == "state" and pair[1][1] not in written}
    weight_views = {output for output, _ in frozen & wanted}
    added = sorted(
        pair for pair in found - wanted - frozen if not (pair[0] in weight_views and pair[1][0] == "earlier")
    )
    lost = sorted(pair for pair in wanted - found - frozen if pair[0] not in weight_views and pair[1][0] != "earlier")
    return (added[0], True) if added else (lost[0], False) if lost else None


def check(sides: Sides) -> Iterator[Mismatch]:
    # A graph may keep a shared tensor under only one of its names.
    followed = sides.written & sides.transformed.state.keys()
    if sides.gradients or not (change := _changed_alias(sides, followed)):
        return
    (first, second), shares = change
    message = f"{describe(first)} {'shares' if shares else 'no longer shares'} memory with {describe(second)}"
    test = f"overlap({sides.sources(first)[0]}, {sides.sources(second)[0]})"
    in_script = Check(f"assert {'not ' * shares}{test}, {message!r}", (overlap,))
    yield Mismatch("aliasing", Symptom.SHARES if shares else Symptom.UNSHARES, message, in_script, (first, second))
