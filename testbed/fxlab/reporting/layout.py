"""Places the boxes of a graph in rows, so that every edge points down and few cross."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean

_GAP_ACROSS, _GAP_DOWN, _MARGIN = 14, 26, 6
_SWEEPS = 4

Point = tuple[float, float]


@dataclass(eq=False)
class Position:
    """A box, or a point at which a long edge passes through a row."""

    width: float = 0
    height: float = 0
    x: float = 0  # of its centre
    top: float = 0
    above: list["Position"] = field(default_factory=list)
    below: list["Position"] = field(default_factory=list)


@dataclass
class GraphLayout:
    boxes: list[Position]
    edges: list[list[Point]]  # each bends from its first point to the second, goes straight to the third, and so on
    width: float
    height: float


def _ranks(inputs: Sequence[Sequence[int]]) -> list[int]:
    """Each node is as low as its users let it be, so that a weight stands beside the layer that reads it."""
    ranks: list[int] = []
    users = defaultdict(list)
    for index, sources in enumerate(inputs):
        ranks.append(max((ranks[source] + 1 for source in sources), default=0))
        for source in sources:
            users[source].append(index)
    for index in reversed(range(len(inputs))):
        ranks[index] = min((ranks[user] - 1 for user in users[index]), default=ranks[index])
    return ranks


def _pack(row: Sequence[Position], wanted: Mapping[Position, float]) -> None:
    """Puts each place as near to where it is wanted as its neighbours allow: crowded ones move as one block."""
    offsets = [0.0, *accumulate((left.width + right.width) / 2 + _GAP_ACROSS for left, right in pairwise(row))]
    blocks: list[list[float]] = []
    for place, offset in zip(row, offsets):
        blocks.append([wanted[place] - offset])
        while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    starts = [start for block in blocks for start in [fmean(block)] * len(block)]
    for place, start, offset in zip(row, starts, offsets):
        place.x = start + offset


def _arrange(rows: Sequence[list[Position]]) -> None:
    """Sweeps up and down, drawing each place towards its neighbours in the row before."""
    for row in rows:
        _pack(row, dict.fromkeys(row, 0))
    for side, order in [("below", rows[::-1]), ("above", rows)] * _SWEEPS:
        for row in order:
            wanted = {place: fmean(near.x for near in getattr(place, side) or [place]) for place in row}
            row.sort(key=wanted.__getitem__)
            _pack(row, wanted)


def _route(chain: Sequence[Position]) -> list[Point]:
    """Edges that end at one box are spread along its top, in the order in which they arrive."""
    source, *passing, target = chain
    arrivals = sorted(target.above, key=lambda place: place.x)
    share = (arrivals.index(chain[-2]) + 1) / (len(arrivals) + 1)
    through = [(place.x, y) for place in passing for y in (place.top, place.top + place.height)]
    return [(source.x, source.top + source.height), *through, (target.x + target.width * (share - 0.5), target.top)]


def lay_out(sizes: Sequence[tuple[float, float]], inputs: Sequence[Sequence[int]]) -> GraphLayout:
    """`sizes` has each box's width and height, and `inputs` the positions of the earlier boxes that it reads."""
    boxes, ranks = [Position(*size) for size in sizes], _ranks(inputs)
    by_rank: dict[int, list[Position]] = defaultdict(list)
    chains = []
    for index, sources in enumerate(inputs):
        by_rank[ranks[index]].append(boxes[index])
        for source in sources:
            passing = {rank: Position() for rank in range(ranks[source] + 1, ranks[index])}
            for rank, place in passing.items():
                by_rank[rank].append(place)
            chains.append(chain := [boxes[source], *passing.values(), boxes[index]])
            for upper, lower in pairwise(chain):
                upper.below.append(lower)
                lower.above.append(upper)
    _arrange(rows := [by_rank[rank] for rank in sorted(by_rank)])
    left, top = min(row[0].x - row[0].width / 2 for row in rows), float(_MARGIN)
    for row in rows:
        height = max(place.height for place in row)
        for place in row:
            place.x, place.top, place.height = place.x - left + _MARGIN, top, height
        top += height + _GAP_DOWN
    width = max(row[-1].x + row[-1].width / 2 for row in rows) + _MARGIN
    return GraphLayout(boxes, list(map(_route, chains)), width, top - _GAP_DOWN + _MARGIN)
