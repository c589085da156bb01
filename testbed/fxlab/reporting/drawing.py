"""The outline of a graph as boxes and arrows, for the page's SVG."""

from dataclasses import dataclass

from fxlab.judge.outline import GraphOutline, OutlinedNode
from fxlab.reporting.layout import Point, Position, lay_out
from fxlab.reporting.text import printable

LINE_HEIGHT = 15
_CHARACTER_WIDTH = 7.3  # of the page's 12-pixel monospace font
_PADDING = 8
_LONGEST_LINE = 40


@dataclass
class Box:
    node: OutlinedNode
    lines: dict[str, str]  # by what each says: "target", "arguments" or "result"
    place: Position


@dataclass
class Drawing:
    boxes: list[Box]
    paths: list[str]
    width: int
    height: int


def _shortened(line: str) -> str:
    line = " ".join(printable(line).split())
    return line if len(line) <= _LONGEST_LINE else line[: _LONGEST_LINE - 1] + "…"


def _lines(node: OutlinedNode) -> dict[str, str]:
    if node.op.startswith("call"):
        result = f"{node.name}: {node.type}" if node.type else node.name
        lines = {"target": node.target, "arguments": node.arguments, "result": f"→ {result}"}
    elif node.op == "output":
        lines = {"target": "output", "arguments": node.arguments}
    else:
        lines = {"target": node.name, "result": node.type}
    return {role: _shortened(line) for role, line in lines.items() if line}


def _path(points: list[Point]) -> str:
    bends = []
    for (x, y), (next_x, next_y) in zip(points[::2], points[1::2]):
        middle = (y + next_y) / 2
        bends.append(
            f"{x:.0f} {y:.0f}C{x:.0f} {middle:.0f} {next_x:.0f} {middle - 4:.0f} {next_x:.0f} {next_y - 4:.0f}"
        )
    return f"M{'L'.join(bends)}v3"


def draw(outline: GraphOutline) -> Drawing:
    texts = list(map(_lines, outline.nodes))
    sizes = [
        (
            _CHARACTER_WIDTH * max(map(len, lines.values()), default=0) + 2 * _PADDING,
            LINE_HEIGHT * len(lines) + _PADDING,
        )
        for lines in texts
    ]
    # An edge is drawn only from an earlier node: a broken pass may leave a cycle.
    positions: dict[str, int] = {}
    inputs = []
    for position, node in enumerate(outline.nodes):
        inputs.append([positions[name] for name in dict.fromkeys(node.inputs) if name in positions])
        positions[node.name] = position
    layout = lay_out(sizes, inputs)
    boxes = list(map(Box, outline.nodes, texts, layout.boxes))
    return Drawing(boxes, list(map(_path, layout.edges)), round(layout.width), round(layout.height))
