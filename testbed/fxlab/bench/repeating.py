"""A large program made of copies of small ones."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count, cycle
from typing import Any

from fxgen import Program
from fxgen.toolkit import Leaf, Operation, Ref, Spelling, Step, Type, mapped

_SEEDS_APART = 1009  # so that no two copies have the same weights, which a pass could merge


def fit_together(first: Program, other: Program) -> bool:
    """Two programs may give one name to different symbols, and a module trains as a whole or not at all."""
    return other is first or (first.training == other.training and not (first.bindings or other.bindings))


class _Stack:
    def __init__(self) -> None:
        self.leaves: list[Leaf] = []
        self.steps: list[Step] = []
        self.outputs: list[int] = []
        self.latest: dict[Type, int] = {}  # the earlier copies' outputs that nothing reads yet
        self.controls: dict[int, Leaf] = {}
        self.ids = count(1 << 20)  # clear of the controls, whose ids are in their symbols' names

    def _link(self, leaf: Leaf) -> int | None:
        """An earlier copy's output, to stand in for an input. Without the tanh, a deep stack would overflow."""
        takes_anything = (leaf.kind, leaf.fill, leaf.layout) == ("input", "normal", "contiguous")
        if not (takes_anything and "float" in leaf.type.dtype and leaf.type in self.latest):
            return None
        earlier, value = self.latest.pop(leaf.type), next(self.ids)
        bounded = Operation(Spelling.METHOD, "tanh", (Ref(earlier),))
        self.steps.append(Step("tanh", bounded, ((value, leaf.type),), (earlier,)))
        # A second user would keep many a pass from fusing the earlier copy.
        self.outputs[self.outputs.index(earlier)] = value
        return value

    def _stand_in(self, leaf: Leaf, copy: int, linked: bool) -> int:
        if leaf.fill == "control":
            return self.controls.setdefault(leaf.id, replace(leaf, keyword=False)).id
        if linked and (value := self._link(leaf)) is not None:
            return value
        self.leaves.append(replace(leaf, id=next(self.ids), seed=leaf.seed + _SEEDS_APART * copy, keyword=False))
        return self.leaves[-1].id

    def add(self, program: Program, copy: int) -> None:
        linked = all(step.writes is None for step in program.steps)
        new = {leaf.id: self._stand_in(leaf, copy, linked) for leaf in program.leaves}
        new |= {value: next(self.ids) for step in program.steps for value in step.ids}

        def renamed(node: Any) -> Any:
            return Ref(new[node.id]) if isinstance(node, Ref) else node

        self.steps += [
            replace(
                step,
                operation=mapped(step.operation, renamed),
                results=tuple((new[value], kind) for value, kind in step.results),
                operands=tuple(new[value] for value in step.operands),
                scope=step.scope and f"copy{copy}.{step.scope}",
                writes=None if step.writes is None else new[step.writes],
            )
            for step in program.steps
        ]
        self.outputs += [new[value] for value in program.outputs]
        results = (result for step in program.steps for result in step.results)
        self.latest |= {kind: new[value] for value, kind in results if value in program.outputs}


def repeated(programs: Sequence[Program], operators: int) -> Program:
    """Copies of the programs in turn, until there are that many operators. They must `fit_together`.

    Each copy has weights of its own. It reads the tanh of an earlier copy's output if one has the type of its input,
    and otherwise a new input. Every output is returned, or else its tanh is.
    """
    stack = _Stack()
    for copy, program in enumerate(cycle(programs)):
        stack.add(program, copy)
        if len(stack.steps) >= operators:
            break
    leaves = (*stack.leaves, *stack.controls.values())
    imports = tuple(dict.fromkeys(line for program in programs for line in program.imports))
    steps, outputs = tuple(stack.steps), tuple(stack.outputs)
    return replace(programs[0], leaves=leaves, steps=steps, outputs=outputs, container="tuple", imports=imports)
