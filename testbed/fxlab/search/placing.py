"""Which step of a program a node of its graph came from, and so where a wanted operator belongs."""

from collections.abc import Callable, Collection, Sequence
from functools import cache

from fxgen import Program
from fxgen.toolkit import concrete, steering
from fxlab.judge.wants import NodeView, Want, stem

Place = steering.Place
Steps = Sequence[int | None]  # for each node, its step's position


def _types(program: Program) -> dict[int, tuple[object, str]]:
    bindings = dict(program.bindings)
    return {
        value: (kind.shape and concrete(kind.shape, bindings), kind.dtype) for value, kind in program.types().items()
    }


def aligned(program: Program, nodes: Sequence[NodeView], rules_behind: Callable[[str], Collection[str]]) -> Steps:
    """No capture says where a node came from, but each keeps the order. A step may give several nodes, or none."""
    calls = [position for position, node in enumerate(nodes) if node.kind.startswith("call")]
    types = _types(program)

    def likeness(node: NodeView, position: int) -> float:
        step = program.steps[position]
        name = stem(node.operator)
        named = step.op in rules_behind(name) or name in step.operation.target.split(".")
        return 2 * named + any(types[value] == (node.shape, node.dtype) for value in step.ids[:1])

    @cache
    def best(index: int, previous: int) -> tuple[float, tuple[int, ...]]:
        """The best steps for the calls from `index` on. Moving on to the next step is the likeliest."""
        if index == len(calls):
            return 0.0, ()
        options = []
        for position in range(max(previous, 0), min(previous + 4, len(program))):
            score, rest = best(index + 1, position)
            own = likeness(nodes[calls[index]], position) + 0.5 * (position > previous)
            options.append((score + own - 0.1 * (position - previous), (position, *rest)))
        return max(options)

    positions = dict(zip(calls, best(0, -1)[1])) if program.steps else {}
    return [positions.get(position) for position in range(len(nodes))]


def _slots(program: Program, position: int, node: NodeView, source: int | None) -> list[int]:
    """The operands of a step that may be this node, which step `source` or else a leaf gives."""
    operands, types = program.steps[position].operands, _types(program)
    made = program.steps[source].ids if source is not None else [x.id for x in program.leaves if x.kind != "layer"]
    slots = [slot for slot, value in enumerate(operands) if value in made]
    return [slot for slot in slots if types[operands[slot]] == (node.shape, node.dtype)] or slots


def places_for(want: Want, program: Program, nodes: Sequence[NodeView], steps: Steps) -> list[Place]:
    """Where a new step would become the node that the pass looked at, the likeliest first."""
    if want.node is None:
        # The pass looked at some neighbour of the latest match, or at no node at all.
        last = steps[want.trail[-1]] if want.trail else 0
        return [] if last is None else [Place("after", last), Place("before", last), Place("before", last, 1)]
    node, own = nodes[want.node], steps[want.node]
    users = [position for position, each in enumerate(nodes) if want.node in each.inputs]
    matched = [position for position in want.trail[::-1] if position in (*users, *node.inputs)]
    places = []
    for neighbour in matched[:1] or [*users, *node.inputs][:2]:
        if (other := steps[neighbour]) is None:
            continue
        if neighbour in node.inputs:
            kept = _slots(program, own, nodes[neighbour], other) if own is not None else []
            places += [Place("instead of", own, slot) for slot in kept[:1] if own is not None and own != other]
            places.append(Place("after", other))
        else:
            slots = _slots(program, other, node, own if own != other else None)
            # Operands of one type are told apart by their order.
            inputs = nodes[neighbour].inputs
            earlier = inputs[: inputs.index(want.node)]
            rank = sum(nodes[each][2:4] == node[2:4] and steps[each] == own for each in earlier)
            places += [Place("instead of", own)] if own is not None and own != other else []
            places += [Place("before", other, slot) for slot in (*slots[rank:], *slots[:rank])]
    return places or ([] if own is None else [Place("instead of", own)])
