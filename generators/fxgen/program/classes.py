"""A program's steps and weights as `nn.Module` classes. `Net.__init__` builds the whole tree."""

import keyword
from collections.abc import Callable, Sequence
from itertools import count, groupby, pairwise
from typing import NamedTuple

from fxgen.program import control_flow, scopes, traits
from fxgen.program.expressions import Ref, Spelling, source
from fxgen.program.records import IN_DICT, IN_LIST, Leaf, ProgramData, Step
from fxgen.program.signature import with_signature

_PREFIXES = {"parameter": "w", "buffer": "b", "constant": "c", "layer": "layer"}
# By a leaf's kind and holder: the container's attribute and its class.
_CONTAINERS = {
    ("layer", IN_LIST): ("layers", "ModuleList"),
    ("layer", IN_DICT): ("heads", "ModuleDict"),
    ("parameter", IN_LIST): ("weights", "ParameterList"),
    ("parameter", IN_DICT): ("gains", "ParameterDict"),
}
_Steps = Sequence[tuple[int, Step]]  # each with its position


def attribute(owner: str, name: str) -> str:
    return f"{owner}.{name}" if name.isidentifier() and not keyword.iskeyword(name) else f'getattr({owner}, "{name}")'


def device_argument(device: str) -> str:
    return "" if device == "cpu" else f', device="{device}"'


def output_expression(program: ProgramData, name_of: Callable[[int], str]) -> str:
    items = [name_of(value) for value in program.outputs]
    if program.container == "dict":
        return "{" + ", ".join(f'"out{index}": {item}' for index, item in enumerate(items)) + "}"
    if program.container == "nested":
        return f'({items[0]}, {{"rest": [{", ".join(items[1:])}]}})'
    return f"[{', '.join(items)}]" if program.container == "list" else ", ".join(items)


def tensor_source(leaf: Leaf, shape: tuple[int, ...], seed: int, fill: str | int, device: str) -> str:
    options = "" if fill == "normal" else f", fill={fill!r}"
    options += "" if leaf.layout == "contiguous" else f", layout={leaf.layout!r}"
    return f"tensor({shape}, torch.{leaf.type.dtype}, seed={seed}{options}{device_argument(device)})"


def _initial_value(leaf: Leaf, device: str) -> str:
    if leaf.kind == "layer":
        return f"layer({leaf.code}, torch.{leaf.type.dtype}, seed={leaf.seed}{device_argument(device)})"
    value = tensor_source(leaf, leaf.type.shape or (), leaf.seed, leaf.fill, device)
    frozen = ", requires_grad=False" * (traits.FROZEN in leaf.traits)
    return f"nn.Parameter({value}{frozen})" if leaf.kind == "parameter" else value


def _method(name: str, parameters: Sequence[str], lines: Sequence[str]) -> str:
    return f"    def {name}({', '.join(['self', *parameters])}):\n" + "".join(f"        {line}\n" for line in lines)


class _Member(NamedTuple):
    """A place in the module tree."""

    source: str = "self"  # in `Net.__init__`
    local: str = "self"  # in the `forward` of the module that holds it
    path: str = ""

    def attribute(self, name: str) -> "_Member":
        return _Member(attribute(self.source, name), attribute("self", name), scopes.inside(self.path, name))

    def item(self, key: int | str) -> "_Member":
        index = f'["{key}"]' if isinstance(key, str) else f"[{key}]"
        return _Member(self.source + index, self.local + index, f"{self.path}.{key}")


class ClassWriter:
    """Runs of steps in one scope become a submodule, or the body of a `with`."""

    def __init__(self, program: ProgramData, device: str) -> None:
        (self.program, self.arguments), self.device = with_signature(program), device
        self.attributes = {leaf.id: leaf for leaf in program.leaves if leaf.kind != "input"}
        self.taken = {part for step in program.steps for part in step.scope.split(".")}
        self.names = self._names()
        self.homes: dict[tuple[int, str], _Member] = {}  # by a leaf and the path of a module that holds it
        self.first_home: dict[int, _Member] = {}
        self.counts: dict[str, int] = {}  # how many items each submodule and container has, by its path
        self.setup: list[str] = []
        self.blocks: list[str] = []
        self.numbers = count()
        self.last_read = {value: index for index, step in enumerate(program.steps) for value in step.reads}
        self.last_read |= dict.fromkeys(program.outputs, len(program.steps))
        self.source = self._classes()

    def _names(self) -> dict[int, str]:
        """Each value's variable or attribute name."""
        names = {each.id: each.name for each in self.arguments if each.id is not None}
        names |= {leaf.id: f"{each.name}_{key}" for each in self.arguments for key, leaf in each.items}
        for index, leaf in enumerate(self.attributes.values()):
            names[leaf.id] = (
                leaf.name if leaf.name and leaf.name not in self.taken else f"{_PREFIXES[leaf.kind]}{index}"
            )
            self.taken.add(names[leaf.id])
        computed = [value for step in self.program.steps for value in step.ids]
        return names | {value: f"t{index}" for index, value in enumerate(computed)}

    def assign(self, owner: _Member, name: str, value: str) -> _Member:
        member = owner.attribute(name)
        is_plain = member.source[-1] != ")"
        self.setup.append(f"{member.source} = {value}" if is_plain else f'setattr({owner.source}, "{name}", {value})')
        return member

    def submodule(self, owner: _Member, name: str, value: str) -> _Member:
        """A new one, under a name that is still free."""
        while owner.attribute(name).path in self.counts:
            name += "b"
        self.counts[owner.attribute(name).path] = 0
        return self.assign(owner, name, value)

    def container(self, owner: _Member, name: str, kind: str) -> _Member:
        while name in self.taken:
            name += "_"
        member = owner.attribute(name)
        return member if member.path in self.counts else self.submodule(owner, name, f"nn.{kind}()")

    def put(self, container: _Member, value: str, key: str = "") -> _Member:
        """At the end, or under `key`."""
        member = container.item(key or self.counts[container.path])
        self.counts[container.path] += 1
        self.setup.append(f"{member.source} = {value}" if key else f"{container.source}.append({value})")
        return member

    def hold(self, leaf: Leaf, owner: _Member, sequential: bool = False) -> _Member:
        name, first = self.names[leaf.id], self.first_home.get(leaf.id)
        value = first.source if first else _initial_value(leaf, self.device)
        if sequential:
            member = self.put(owner, value)
        elif leaf.kind == "buffer":
            options = ", persistent=False" * (traits.NON_PERSISTENT in leaf.traits)
            self.setup.append(f'{owner.source}.register_buffer("{name}", {value}{options})')
            member = owner.attribute(name)
        elif container := _CONTAINERS.get((leaf.kind, leaf.holder)):
            member = self.put(self.container(owner, *container), value, name if leaf.holder == IN_DICT else "")
        else:
            member = self.assign(owner, name, value)
        if not first and leaf.kind == "layer":
            self.setup += [line.format(member.source) for key, line in traits.LAYER_SETUP.items() if key in leaf.traits]
        self.first_home.setdefault(leaf.id, member)
        return member

    def name_of(self, value: int, owner: _Member) -> str:
        if value not in self.attributes:
            return self.names[value]
        if (value, owner.path) not in self.homes:
            self.homes[value, owner.path] = self.hold(self.attributes[value], owner)
        return self.homes[value, owner.path].local

    def line(self, step: Step, owner: _Member) -> str:
        code = source(step.operation, lambda value: self.name_of(value, owner), device_argument(self.device))
        return f"{', '.join(self.names[value] for value in step.ids)} = {code}" if step.results else code

    def body(self, steps: _Steps, owner: _Member, depth: int) -> list[str]:
        lines = []
        for part, group in groupby(steps, lambda item: (item[1].scope.split(".") + [""])[depth]):
            run = list(group)
            if part in (scopes.NO_GRAD, scopes.AUTOCAST):
                autocast = f'torch.autocast("{self.device.partition(":")[0]}", torch.bfloat16)'
                lines.append(f"with {autocast if part == scopes.AUTOCAST else 'torch.no_grad()'}:")
                lines += [f"    {line}" for line in self.body(run, owner, depth + 1)]
            elif part == scopes.SEQUENTIAL and self.is_chain(run):
                lines.append(self.sequential([step for _, step in run], owner))
            elif part:
                lines.append(self.block(run, owner, part, depth + 1))
            else:
                lines += [self.line(step, owner) for _, step in run]
        return lines

    def is_chain(self, steps: _Steps) -> bool:
        """Whether each calls a layer, on what the one before has made for it alone."""
        return all(is_link(step) and step.scope.endswith(scopes.SEQUENTIAL) for _, step in steps) and all(
            step.reads[1:] == (earlier.ids[0],) and self.last_read[earlier.ids[0]] == position
            for (_, earlier), (position, step) in pairwise(steps)
        )

    def sequential(self, steps: Sequence[Step], owner: _Member) -> str:
        stack = self.submodule(owner, "stack", "nn.Sequential()")
        for step in steps:
            self.hold(self.attributes[step.reads[0]], stack, sequential=True)
        return f"{self.names[steps[-1].ids[0]]} = {stack.local}({self.name_of(steps[0].reads[1], owner)})"

    def block(self, steps: _Steps, parent: _Member, part: str, depth: int) -> str:
        class_name, (name, _, key) = f"Block{(number := next(self.numbers))}", part.strip("<>]").partition("[")
        if key:
            container = self.container(parent, name, "ModuleList" if key.isdigit() else "ModuleDict")
            owner = self.put(container, f"{class_name}()", "" if key.isdigit() else f"{key}{number}")
        else:
            owner = self.submodule(parent, name, f"{class_name}()")
        made = [value for _, step in steps for value in step.ids]
        read = dict.fromkeys(value for _, step in steps for value in step.reads)
        taken = [self.names[value] for value in read if value not in made and value not in self.attributes]
        given = ", ".join(self.names[value] for value in made if self.last_read.get(value, -1) > steps[-1][0])
        lines = self.body(steps, owner, depth) + ([f"return {given}"] if given else [])
        self.blocks.append(f"class {class_name}(nn.Module):\n{_method('forward', taken, lines)}\n\n")
        call = f"{owner.local}({', '.join(taken)})"
        if part == scopes.CHECKPOINT:
            call = f"{control_flow.CHECKPOINT}({', '.join([owner.local, *taken])}, use_reentrant=False)"
        return f"{given} = {call}" if given else call

    def _classes(self) -> str:
        program, root = self.program, _Member()
        lines = [f"{self.names[x.id]} = {each.name}[{key!r}]" for each in self.arguments for key, x in each.items]
        for name, shifted in (
            (each.name, self.names[each.shifts]) for each in self.arguments if each.shifts is not None
        ):
            lines += [f"if {name} is not None:", f"    {shifted} = {shifted} + {name}"]
        lines += self.body(list(enumerate(program.steps)), root, 0)
        lines.append("return " + output_expression(program, lambda value: self.name_of(value, root)))
        usual, other = ("train", "eval") if program.training else ("eval", "train")
        setup = ["super().__init__()", *["join_ranks()"] * program.has_collectives, *self.setup, f"self.{usual}()"]
        odd = [home for value, home in self.first_home.items() if traits.OTHER_MODE in self.attributes[value].traits]
        setup += [f"{home.source}.{other}()" for home in odd]
        forward = _method("forward", [each.name for each in self.arguments], lines)
        return f"{''.join(self.blocks)}class Net(nn.Module):\n{_method('__init__', [], setup)}\n{forward}"


def is_link(step: Step) -> bool:
    """Whether it could be one of an nn.Sequential: a layer that takes one tensor and gives one."""
    call = step.operation
    is_plain = call.spelling is Spelling.LAYER and not call.kwargs and [*map(type, call.args)] == [Ref, Ref]
    return is_plain and len(step.results) == 1
