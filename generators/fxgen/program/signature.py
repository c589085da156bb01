"""What `forward` takes: tensors, then containers of them, then numbers and None."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from fxgen.program.expressions import Operation, Ref, mapped
from fxgen.program.records import IN_DICT, IN_LIST, SHIFTED, Inputs, Leaf, ProgramData

P = TypeVar("P", bound=ProgramData)
PASSED = "passed"  # the function that marks a literal as an argument of `forward`, and the choice that puts it there
_OF_SIGNATURE = frozenset((IN_LIST, IN_DICT, SHIFTED))


class FormalArgument(NamedTuple):
    name: str
    keyword: bool
    holds: Any  # a Leaf, a list or a dict of them, or a Python value
    id: int | None = None  # by which steps read it, unless it is a container
    shifts: int | None = None  # the input to which it is added, unless it is None

    @property
    def items(self) -> list[tuple[Any, Leaf]]:
        """Of a container."""
        holds = self.holds
        return list(holds.items() if type(holds) is dict else enumerate(holds) if type(holds) is list else ())


def _with_passed(program: P, change: Callable[[Any], Any]) -> P:
    """With `change` of each passed literal in its place."""

    def each(node: Any) -> Any:
        return change(node.args[0]) if type(node) is Operation else node

    def is_passed(node: Operation) -> bool:
        return node.target == PASSED

    if not any(step.choices.get(PASSED) for step in program.steps):
        return program
    steps = (replace(step, operation=mapped(step.operation, each, is_passed)) for step in program.steps)
    return replace(program, steps=tuple(steps))


def tensor_inputs(program: P) -> P:
    """The same computation, taking nothing but tensors."""
    if any(leaf.kind == "input" and not _OF_SIGNATURE.isdisjoint(leaf.traits) for leaf in program.leaves):

        def loose(leaf: Leaf) -> Leaf:
            return replace(leaf, traits=tuple(trait for trait in leaf.traits if trait not in _OF_SIGNATURE))

        program = replace(program, leaves=tuple(loose(x) if x.kind == "input" else x for x in program.leaves))
    return _with_passed(program, lambda value: value)


def with_signature(program: P) -> tuple[P, list[FormalArgument]]:
    """The arguments of `forward`, and the program with a reference to one in the place of each passed literal."""
    leaves = list(program.input_leaves())
    listed, keyed = ([leaf for leaf in leaves if leaf.holder == holder] for holder in (IN_LIST, IN_DICT))
    entries: list[tuple[Any, ...]] = [(x.keyword, x, x.id) for x in leaves if not x.holder]
    by_keyword = any(leaf.keyword for leaf in leaves)
    entries += [(by_keyword, held, None) for held in (listed, {f"item{n}": x for n, x in enumerate(keyed)}) if held]
    entries += [(by_keyword, None, None, leaf.id) for leaf in leaves if SHIFTED in leaf.traits]

    def lifted(value: Any) -> Ref:
        entries.append((by_keyword, value, identifier := -1 - len(entries)))
        return Ref(identifier)

    program = _with_passed(program, lifted)
    return program, [FormalArgument(f"x{index}", *entry) for index, entry in enumerate(entries)]


def arranged(program: ProgramData, make: Callable[[Leaf], Any]) -> Inputs:
    """The arguments of a call, with `make` of each input leaf, which is called in the order of the signature."""
    arguments = with_signature(program)[1]
    values = [mapped(each.holds, lambda x: make(x) if type(x) is Leaf else x) for each in arguments]
    return Inputs(
        tuple(value for each, value in zip(arguments, values) if not each.keyword),
        {each.name: value for each, value in zip(arguments, values) if each.keyword},
    )
