"""A program as frozen data. Its source and its FX graph are both rendered from these records."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from fxgen.program.choices import NO_CHOICES, Choices, StepKind, rule_id
from fxgen.program.expressions import DEVICE, Operation, Ref, Spelling, is_literal, walk
from fxgen.program.sizes import Shape, Size, is_static

# In a step's code, `$7` stands for value 7 and `$device` for a constructor's device argument.
REFERENCE = re.compile(r"\$(\d+)")
WEIGHT_KINDS = ("parameter", "buffer", "constant")
DECLARATIONS = ("auto", "named", "bounded", "unbacked")
CONTAINERS = ("tuple", "list", "dict", "nested")
IN_LIST, IN_DICT = "in_list", "in_dict"  # the traits of a leaf that a container holds
SHIFTED = "shifted"  # the trait of an input to which an optional argument would be added, were it not None
UNAPPLIED = Operation(Spelling.FUNCTION, "")  # of a step that is only a hint to a rule


class Inputs(NamedTuple):
    """The arguments of one call."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Type(NamedTuple):
    """A tensor's shape and dtype; or, with shape None, a Python "int", "float" or "bool" that equals `expr`."""

    shape: Shape | None
    dtype: str
    expr: Size = None


@dataclass(frozen=True)
class Leaf:
    """A value that no step computes: an input, a weight or a layer."""

    id: int
    kind: str  # "input", "layer" or one of WEIGHT_KINDS
    type: Type
    seed: int = 0
    fill: str | int = "normal"  # inputs with this fill take any values; "control" ones set the symbol u<id>
    layout: str = "contiguous"
    name: str = ""  # an attribute's name, where it isn't the default
    keyword: bool = False
    code: str = ""  # a layer's constructor
    declared: str = "auto"  # what a capture is told of an input's symbolic sizes: one of DECLARATIONS
    traits: tuple[str, ...] = ()  # how the module holds it, or how it is passed: some of traits.TRAITS

    @property
    def holder(self) -> str:
        return IN_LIST if IN_LIST in self.traits else IN_DICT if IN_DICT in self.traits else ""

    @property
    def symbolic_sizes(self) -> dict[int, Size]:
        return {dim: size for dim, size in enumerate(self.type.shape or ()) if not is_static(size)}


class Effects(NamedTuple):
    """What an operator does besides turning its operands' values into a result."""

    draws: bool = False  # it may draw random numbers
    data_dependent: bool = False  # a size, a Python number or a branch depends on a tensor's values
    lender: int | None = None  # the position of an argument that only lends its shape or dtype


@dataclass(frozen=True)
class Step:
    """One line of `forward`. `operands` and `choices` are what the operator's rule decided, so it can run again."""

    op: str  # the rule's key
    operation: Operation = field(default=UNAPPLIED)  # its target, arguments and spelling
    results: tuple[tuple[int, Type], ...] = ()
    operands: tuple[int, ...] = ()
    choices: Choices = NO_CHOICES
    scope: str = ""  # the submodule or the region that runs it: see scopes.py
    writes: int | None = None  # the value whose storage it writes to
    condition: str = ""  # what a torch._check demands, over the program's symbols
    effects: Effects = field(default=Effects())

    @property
    def kind(self) -> StepKind:
        return rule_id(self.op).kind

    @property
    def operator(self) -> str:
        """The operator's plain name, whatever the kind."""
        return rule_id(self.op).operator

    @property
    def reads(self) -> tuple[int, ...]:
        return self.operation.reads

    @property
    def code(self) -> str:
        return self.operation.code

    @property
    def ids(self) -> list[int]:
        return [value for value, _ in self.results]

    @property
    def operations(self) -> list[Operation]:
        """The step's operation, and those among its arguments, such as `x.shape[0]`."""
        return [node for node in walk(self.operation) if isinstance(node, Operation)]

    @property
    def keywords(self) -> list[str]:
        """The names of the arguments that are passed by keyword."""
        return [key for operation in self.operations for key, value in operation.kwargs if value is not DEVICE]

    @property
    def literals(self) -> list[Any]:
        """The numbers, flags, strings and dtypes among the arguments, in the source's order."""
        return [node for node in walk(self.operation) if node is not None and is_literal(node)]

    @property
    def value_reads(self) -> list[int]:
        """Those of `reads` whose elements it uses, and not only their shape or dtype."""
        args = [node for position, node in enumerate(self.operation.args) if position != self.effects.lender]
        nodes = walk((args, self.operation.kwargs), skip=_reads_a_type)
        return list(dict.fromkeys(node.id for node in nodes if isinstance(node, Ref)))


def _reads_a_type(node: Any) -> bool:
    return isinstance(node, Operation) and node.spelling is Spelling.ATTRIBUTE and node.target in ("shape", "dtype")


@dataclass(frozen=True, repr=False)
class ProgramData:
    """A program's records. `Program` adds the methods that render and run them."""

    __pydantic_config__: ClassVar[Any] = {"arbitrary_types_allowed": True, "extra": "forbid"}

    leaves: tuple[Leaf, ...] = ()
    steps: tuple[Step, ...] = ()
    outputs: tuple[int, ...] = ()
    container: str = "tuple"  # one of CONTAINERS; "tuple" gives a lone output bare
    training: bool = False
    bindings: tuple[tuple[str, Any], ...] = ()  # the symbols' values in the example
    minimums: tuple[tuple[str, int], ...] = ()
    imports: tuple[str, ...] = ()
    finite: bool = False  # no call gives it a NaN or an infinity

    def __len__(self) -> int:
        return len(self.steps)

    def input_leaves(self) -> Iterator[Leaf]:
        """Input leaves in the order of the signature."""
        inputs = [leaf for leaf in self.leaves if leaf.kind == "input"]
        return iter(sorted(inputs, key=lambda leaf: {IN_LIST: 2, IN_DICT: 3}.get(leaf.holder, leaf.keyword)))

    @property
    def has_collectives(self) -> bool:
        """Whether it must run on simulated ranks."""
        return any(
            step.operation.target.endswith("wait_tensor.default") and step.kind is StepKind.BUILT_IN
            for step in self.steps
        )

    def types(self) -> dict[int, Type]:
        return {leaf.id: leaf.type for leaf in self.leaves} | {k: v for step in self.steps for k, v in step.results}

    def uses(self) -> Counter[int]:
        """For each value, how many steps read it, plus how often it is returned."""
        return Counter([*self.outputs, *(value for step in self.steps for value in step.reads)])
