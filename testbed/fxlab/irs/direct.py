"""A program's steps, run one by one with no class or source of the whole. Its variations share most of the work."""

import math
from functools import lru_cache
from operator import attrgetter
from types import CodeType
from typing import Any

import torch
from torch import fx, nn

from fxgen import Program
from fxgen.toolkit import (
    QUICK,
    REFERENCE,
    Call,
    Leaf,
    attribute_paths,
    base_namespace,
    graph_source,
    imports,
    output_expression,
    tensor,
    tensor_inputs,
)

_MOST_ELEMENTS = 1 << 14  # of a tensor that is kept for the next program


@lru_cache(maxsize=1 << 9)
def _compiled(line: str) -> CodeType:
    return compile(line, "<step>", "exec")


@lru_cache(maxsize=1 << 9)
def _step(code: str, results: tuple[int, ...]) -> CodeType:
    code = REFERENCE.sub(r"v\1", code).replace("$device", "")
    for path, name in QUICK.items():
        code = code.replace(f"{path}(", f"{name}(")
    return _compiled(f"{', '.join(f'v{value}' for value in results)} = {code}" if results else code)


_kept_tensor = lru_cache(maxsize=1 << 9)(tensor)


def _tensor(shape: tuple[int, ...], seed: int, fill: str | int, dtype: str, layout: str) -> torch.Tensor:
    """A fresh one."""
    arguments = shape, getattr(torch, dtype), seed, fill, layout
    if math.prod(shape) > _MOST_ELEMENTS:
        return tensor(*arguments)
    x = _kept_tensor(*arguments)
    return x.clone() if x._base is None else x._base.clone().as_strided(x.shape, x.stride(), x.storage_offset())


def _is_plain(program: Program) -> bool:
    """Whether its steps and leaves say all. Only its module has its hooks, regions and the like."""
    has_parts = any(leaf.traits for leaf in program.leaves) or any("<" in step.scope for step in program.steps)
    return not has_parts and tensor_inputs(program) is program


def inputs_of(program: Program, call: Call) -> list[Any]:
    """Fresh ones, all by position."""
    if not _is_plain(program):
        args, kwargs = call.inputs(program, "cpu")
        return [*args, *kwargs.values()]
    return [
        torch.tensor(call.control(leaf))
        if leaf.fill == "control"
        else _tensor(*call.contents(leaf), leaf.type.dtype, leaf.layout)
        for leaf in program.input_leaves()
    ]


def _layer(import_lines: str, code: str, dtype: str, seed: int) -> nn.Module:
    with torch.random.fork_rng([]):
        built: nn.Module = eval(f"layer({code}, torch.{dtype}, {seed})", dict(base_namespace(import_lines)))
    return built


@lru_cache(maxsize=1 << 6)
def _kept_layer(*arguments: Any) -> nn.Module | None:
    built = _layer(*arguments)
    return None if any(weight.numel() > _MOST_ELEMENTS for weight in built.parameters()) else built


def _twin(module: nn.Module, training: bool) -> nn.Module:
    """A deep copy, at a tenth of the cost."""
    twin = object.__new__(type(module))
    held = {
        name: value.copy() if isinstance(value, dict | list | set) else value for name, value in vars(module).items()
    }
    vars(twin).update(held, training=training)
    for name, weight in module._parameters.items():
        twin._parameters[name] = None if weight is None else nn.Parameter(weight.data.clone(), weight.requires_grad)
    twin._buffers.update({name: buffer.clone() for name, buffer in module._buffers.items() if buffer is not None})
    twin._modules.update({name: _twin(child, training) for name, child in module._modules.items() if child is not None})
    return twin


class _Steps(nn.Module):
    """Does what the program's module does, and holds its weights under the same names. Its submodules only hold."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        held = [leaf for leaf in program.leaves if leaf.kind != "input"]
        paths = attribute_paths(program) if held else {}
        vars(self).update(training=program.training, _program=program, _paths=paths, _imports=imports(program))
        returned = output_expression(program, "v{}".format)
        steps = [_step(step.code, tuple(step.ids)) for step in program.steps]
        vars(self)["_code"] = [*steps, _compiled(f"result = {returned}")]
        for leaf in held:
            if leaf.id in paths:
                self._hold(leaf, *paths[leaf.id].split("."))

    def _hold(self, leaf: Leaf, *path: str) -> None:
        owner: Any = self
        for name in path[:-1]:
            owner = owner._modules.get(name) or owner._modules.setdefault(name, nn.Module().train(self.training))
        if leaf.kind == "layer":
            arguments: Any = self._imports, leaf.code, leaf.type.dtype, leaf.seed
            kept = _kept_layer(*arguments)
            owner._modules[path[-1]] = _twin(_layer(*arguments) if kept is None else kept, self.training)
            return
        value = _tensor(leaf.type.shape or (), leaf.seed, leaf.fill, leaf.type.dtype, leaf.layout)
        table = {"parameter": owner._parameters, "buffer": owner._buffers}.get(leaf.kind, vars(owner))
        table[path[-1]] = nn.Parameter(value) if leaf.kind == "parameter" else value

    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        names = dict(base_namespace(self._imports))
        names.update(zip([f"v{leaf.id}" for leaf in self._program.input_leaves()], (*args, *kwargs.values())))
        for value, path in self._paths.items():
            names[f"v{value}"] = attrgetter(path)(self)
        for code in self._code:
            exec(code, names)
        return names["result"]


def direct_module(program: Program) -> nn.Module:
    return _Steps(program) if _is_plain(program) else program.module()


def direct_graph(program: Program) -> fx.GraphModule:
    """The same as `program.graph()`."""
    names: dict[str, Any] = dict(base_namespace(imports(program)), net=direct_module(program))
    for line in graph_source(program, "cpu").splitlines()[1:]:
        exec(_compiled(line.strip().replace("return ", "gm = ", line.startswith("    return "))), names)
    return names["gm"]
