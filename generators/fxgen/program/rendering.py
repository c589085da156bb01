"""Program to Python source."""

import inspect
import re
from functools import cache
from typing import Any

from fxgen.program import contents, parts, ranks, scopes, traits
from fxgen.program.calls import Call
from fxgen.program.classes import ClassWriter, device_argument, tensor_source
from fxgen.program.expressions import Name, source, tuple_source
from fxgen.program.records import Leaf, ProgramData
from fxgen.program.signature import arranged

TORCH_IMPORTS = ("import torch", "import torch.nn.functional as F", "from torch import nn")
PARTS: dict[str, Any] = {
    name: part
    for module in (parts, ranks)
    for name, part in vars(module).items()
    if getattr(part, "__module__", "") == module.__name__
}
_PART = re.compile(rf"(?<![\w.])({'|'.join(PARTS)})\b")
_source_of = cache(inspect.getsource)


def _parts_in(text: str) -> set[str]:
    """Those that it names, and those that they name. A reproducer of a collective also needs `on_ranks`."""
    found = set(_PART.findall(text.replace("join_ranks", "on_ranks")))
    while more := {name for user in found for name in _PART.findall(_source_of(PARTS[user]))} - found:
        found |= more
    return found


def classes(program: ProgramData, device: str, with_ranks: bool = False) -> str:
    """With the hooks and functions that they use. The simulation of ranks is long, and only a script needs it."""
    text = ClassWriter(program, device).source
    used = {name for name in _parts_in(text) if with_ranks or name not in vars(ranks)}
    sources = [_source_of(part) for name, part in PARTS.items() if name in used]
    return "\n\n".join([*["from typing import Any\n"] * bool(used), *sources, text])


def attribute_paths(program: ProgramData) -> dict[int, str]:
    """Where each weight and layer first appears in the module tree."""
    return {value: home.path for value, home in ClassWriter(program, "cpu").first_home.items()}


def call_source(program: ProgramData, call: Call, device: str) -> str:
    """An expression for the call's (args, kwargs)."""
    shared: dict[Any, str] = {}

    def spelled(leaf: Leaf) -> Name:
        if leaf.fill == "control":
            return Name(f"torch.tensor({call.control(leaf)}{device_argument(device)})")
        text = tensor_source(leaf, *call.within(program).contents(leaf), device)
        if traits.ALIASED not in leaf.traits:
            return Name(text + ".requires_grad_()" * (traits.NEEDS_GRADIENT in leaf.traits))
        if leaf.type in shared:
            return Name(shared[leaf.type] + ".detach()" * (leaf.seed % 2))
        return Name(f"({shared.setdefault(leaf.type, f'shared{len(shared)}')} := {text})")

    args, kwargs = arranged(program, spelled)
    named = ", ".join(f'"{name}": {source(value)}' for name, value in kwargs.items())
    return f"{tuple_source(list(map(source, args)))}, {{{named}}}"


def imports(program: ProgramData) -> str:
    checkpoints = any(scopes.CHECKPOINT in step.scope for step in program.steps)
    return "\n".join([*TORCH_IMPORTS, *["import torch.utils.checkpoint"] * checkpoints, *program.imports])


def definitions(program: ProgramData, device: str) -> str:
    """The source without its imports."""
    helpers: list[Any] = [contents.tensor, *[contents.layer] * any(leaf.kind == "layer" for leaf in program.leaves)]
    example = f"def example():\n    return {call_source(program, Call(program.bindings), device)}\n"
    return "\n\n".join([*map(_source_of, helpers), classes(program, device, with_ranks=True), example])


def render(program: ProgramData, device: str) -> str:
    return f"{imports(program)}\n\n\n{definitions(program, device)}"
