"""Program to Python source."""

import inspect
import keyword
from collections.abc import Callable, Sequence
from functools import cache
from itertools import groupby

from fxgen.program import contents
from fxgen.program.calls import Call
from fxgen.program.expressions import source
from fxgen.program.records import Leaf, ProgramData, Step

TORCH_IMPORTS = ("import torch", "import torch.nn.functional as F", "from torch import nn")
_PREFIXES = {"parameter": "w", "buffer": "b", "constant": "c", "layer": "layer"}


def names(program: ProgramData) -> dict[int, str]:
    """Each value's variable or attribute name."""
    result = {leaf.id: f"x{index}" for index, leaf in enumerate(program.input_leaves())}
    attributes = [leaf for leaf in program.leaves if leaf.kind != "input"]
    taken = {part for step in program.steps for part in step.scope.split(".")}
    for index, leaf in enumerate(attributes):
        result[leaf.id] = leaf.name if leaf.name and leaf.name not in taken else f"{_PREFIXES[leaf.kind]}{index}"
        taken.add(result[leaf.id])
    computed = [value for step in program.steps for value in step.ids]
    return result | {value: f"t{index}" for index, value in enumerate(computed)}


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


def _tensor_call(leaf: Leaf, shape: tuple[int, ...], seed: int, fill: str | int, device: str) -> str:
    options = "" if fill == "normal" else f", fill={fill!r}"
    options += "" if leaf.layout == "contiguous" else f", layout={leaf.layout!r}"
    return f"tensor({shape}, torch.{leaf.type.dtype}, seed={seed}{options}{device_argument(device)})"


def _initial_value(leaf: Leaf, device: str) -> str:
    if leaf.kind == "layer":
        return f"layer({leaf.code}, torch.{leaf.type.dtype}, seed={leaf.seed}{device_argument(device)})"
    value = _tensor_call(leaf, leaf.type.shape or (), leaf.seed, leaf.fill, device)
    return f"nn.Parameter({value})" if leaf.kind == "parameter" else value


class _Renderer:
    """Runs of steps in one scope become a submodule. `Net.__init__` builds the whole tree."""

    def __init__(self, program: ProgramData, device: str) -> None:
        self.program, self.device = program, device
        self.names = names(program)
        self.attributes = {leaf.id: leaf for leaf in program.leaves if leaf.kind != "input"}
        self.homes: dict[tuple[int, str], str] = {}
        self.first_home: dict[int, str] = {}
        self.paths: dict[int, str] = {}
        self.setup: list[str] = []
        self.blocks: list[str] = []
        self.children: set[str] = set()
        self.last_read = {value: index for index, step in enumerate(program.steps) for value in step.reads}
        self.last_read |= dict.fromkeys(program.outputs, len(program.steps))

    def name_of(self, value: int, owner: str) -> str:
        name = self.names[value]
        if value not in self.attributes:
            return name
        if (value, owner) not in self.homes:
            leaf, home = self.attributes[value], attribute(owner, name)
            initial = self.first_home.get(value) or _initial_value(leaf, self.device)
            if leaf.kind == "buffer":
                self.setup.append(f'{owner}.register_buffer("{name}", {initial})')
            else:
                self.setup.append(
                    f"{home} = {initial}" if home[-1] != ")" else f'setattr({owner}, "{name}", {initial})'
                )
            self.homes[value, owner] = home
            self.first_home.setdefault(value, home)
            self.paths.setdefault(value, f"{owner}.{name}".removeprefix("self."))
        return attribute("self", name)

    def line(self, step: Step, owner: str) -> str:
        code = source(step.operation, lambda value: self.name_of(value, owner), device_argument(self.device))
        return f"{', '.join(self.names[value] for value in step.ids)} = {code}" if step.results else code

    def body(self, steps: Sequence[tuple[int, Step]], owner: str, depth: int) -> list[str]:
        lines = []
        for child, run in groupby(steps, lambda item: (item[1].scope.split(".") + [""])[depth]):
            if child:
                lines.append(self.block(list(run), owner, child, depth + 1))
            else:
                lines += [self.line(step, owner) for _, step in run]
        return lines

    def block(self, steps: Sequence[tuple[int, Step]], parent: str, child: str, depth: int) -> str:
        while f"{parent}.{child}" in self.children:
            child += "b"
        self.children.add(owner := f"{parent}.{child}")
        self.setup.append(f"{owner} = {(class_name := f'Block{len(self.children) - 1}')}()")
        made = [value for _, step in steps for value in step.ids]
        read = dict.fromkeys(value for _, step in steps for value in step.reads)
        taken = [self.names[value] for value in read if value not in made and value not in self.attributes]
        given = ", ".join(self.names[value] for value in made if self.last_read.get(value, -1) > steps[-1][0])
        lines = self.body(steps, owner, depth) + ([f"return {given}"] if given else [])
        self.blocks.append(f"class {class_name}(nn.Module):\n{_method('forward', taken, lines)}\n\n")
        return f"{given + ' = ' if given else ''}self.{child}({', '.join(taken)})"

    def classes(self) -> str:
        lines = self.body(list(enumerate(self.program.steps)), "self", 0)
        lines.append("return " + output_expression(self.program, lambda value: self.name_of(value, "self")))
        setup = ["super().__init__()", *self.setup, "self.train()" if self.program.training else "self.eval()"]
        forward = _method("forward", [self.names[leaf.id] for leaf in self.program.input_leaves()], lines)
        return f"{''.join(self.blocks)}class Net(nn.Module):\n{_method('__init__', [], setup)}\n{forward}"


def _method(name: str, parameters: Sequence[str], lines: Sequence[str]) -> str:
    return f"    def {name}({', '.join(['self', *parameters])}):\n" + "".join(f"        {line}\n" for line in lines)


def classes(program: ProgramData, device: str) -> str:
    return _Renderer(program, device).classes()


def attribute_paths(program: ProgramData) -> dict[int, str]:
    """Where each weight and layer first appears in the module tree."""
    renderer = _Renderer(program, "cpu")
    renderer.classes()
    return renderer.paths


def call_source(program: ProgramData, call: Call, device: str) -> str:
    """An expression for the call's (args, kwargs)."""
    args, kwargs = [], []
    for index, leaf in enumerate(program.input_leaves()):
        if leaf.fill == "control":
            text = f"torch.tensor({call.control(leaf)}{device_argument(device)})"
        else:
            text = _tensor_call(leaf, *call.within(program).contents(leaf), device)
        if leaf.keyword:
            kwargs.append(f'"x{index}": {text}')
        else:
            args.append(text)
    return f"({', '.join(args)}{',' if len(args) == 1 else ''}), {{{', '.join(kwargs)}}}"


def imports(program: ProgramData) -> str:
    return "\n".join([*TORCH_IMPORTS, *program.imports])


@cache
def _helper(name: str) -> str:
    return inspect.getsource(getattr(contents, name))


def definitions(program: ProgramData, device: str) -> str:
    """The source without its imports."""
    helpers = ["tensor"] + ["layer"] * any(leaf.kind == "layer" for leaf in program.leaves)
    example = f"def example():\n    return {call_source(program, Call(program.bindings), device)}\n"
    return "\n\n".join([*map(_helper, helpers), classes(program, device), example])


def render(program: ProgramData, device: str) -> str:
    return f"{imports(program)}\n\n\n{definitions(program, device)}"
