"""Which outputs share memory with inputs, written state, each other or an earlier call's outputs."""

from collections.abc import Iterable, Sequence

import torch

from fxlab.oracles.observation import Key, Observation

Pair = tuple[Key, Key]


def _bytes(x: torch.Tensor) -> torch.Tensor:
    count = x.untyped_storage().nbytes() // x.element_size()
    starts = torch.arange(count).as_strided(x.shape, x.stride(), x.storage_offset()).flatten() * x.element_size()
    return (starts[:, None] + torch.arange(x.element_size())).flatten()


def _overlap(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Disjoint parts of one allocation don't count: no write to one shows in the other."""
    return first.data_ptr() == second.data_ptr() or bool(torch.isin(_bytes(first), _bytes(second)).any())


def _pairs(tensors: dict[Key, torch.Tensor]) -> set[Pair]:
    groups: dict[int, list[Key]] = {}
    for key, x in tensors.items():
        if x.numel() and x.layout == torch.strided:
            groups.setdefault(x.untyped_storage().data_ptr(), []).append(key)
    return {
        (key, other)
        for keys in groups.values()
        for key in keys
        for other in keys
        if key[0] == "output" and (other[0] != "output" or key < other) and _overlap(tensors[key], tensors[other])
    }


def _aliases(seen: Observation, earlier: Observation | None) -> set[Pair]:
    before = {("earlier", path): x for (group, path), x in earlier.live.items() if group == "output"} if earlier else {}
    return _pairs(seen.live | before)


def changed_alias(
    expected: Sequence[Observation], actual: Sequence[Observation], call: int, written: Iterable[str]
) -> tuple[Pair, bool] | None:
    """A pair that shares memory on one side only, and whether that side is the graph's."""
    wanted, found = (_aliases(run[call], run[call - 1] if call else None) for run in (expected, actual))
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
