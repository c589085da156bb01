"""A program's steps, run one by one with no class or source of the whole. Its variations share most of the work."""

import math
from functools import cached_property, lru_cache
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


def _original(shape: tuple[int, ...], seed: int, fill: str | int, dtype: str, layout: str) -> torch.Tensor:
    """Other programs may have it too, so it is only there to be copied."""
    make = tensor if math.prod(shape) > _MOST_ELEMENTS else _kept_tensor
    return make(shape, getattr(torch, dtype), seed, fill, layout)


def copy_of(x: torch.Tensor) -> torch.Tensor:
    """A view stays a view, with its gaps, overlaps and offset."""
    return x.clone() if x._base is None else x._base.clone().as_strided(x.shape, x.stride(), x.storage_offset())


def takes_plain_tensors(program: Program) -> bool:
    return not any(leaf.traits for leaf in program.leaves if leaf.kind == "input") and tensor_inputs(program) is program


class _Prepared:
    """What the modules and calls of one trial share."""

    def __init__(self, program: Program) -> None:
        self.program, self.imports = program, imports(program)
        self.inputs = list(program.input_leaves()) if takes_plain_tensors(program) else None
        self.held = [leaf for leaf in program.leaves if leaf.kind != "input"]
        self.originals: dict[Call, list[torch.Tensor]] = {}
        # Only the program's own module has its hooks, regions and the like.
        has_parts = any(leaf.traits for leaf in self.held) or any("<" in step.scope for step in program.steps)
        self.is_plain = self.inputs is not None and not has_parts

    @cached_property
    def paths(self) -> dict[int, str]:
        return attribute_paths(self.program) if self.held else {}

    @cached_property
    def code(self) -> list[CodeType]:
        returned = output_expression(self.program, "v{}".format)
        return [*(_step(step.code, tuple(step.ids)) for step in self.program.steps), _compiled(f"result = {returned}")]


_latest: list[_Prepared] = []


def _prepared(program: Program) -> _Prepared:
    """By identity, since hashing a program costs about as much as preparing it."""
    if not (_latest and _latest[0].program is program):
        _latest[:] = [_Prepared(program)]
    return _latest[0]


def inputs_of(program: Program, call: Call) -> list[Any]:
    """Fresh ones, all by position."""
    if (prepared := _prepared(program)).inputs is None:
        args, kwargs = call.inputs(program, "cpu")
        return [*args, *kwargs.values()]
    if call not in prepared.originals:
        prepared.originals[call] = [
            torch.tensor(call.control(leaf))
            if leaf.fill == "control"
            else _original(*call.contents(leaf), leaf.type.dtype, leaf.layout)
            for leaf in prepared.inputs
        ]
    return list(map(copy_of, prepared.originals[call]))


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

    _prepared: _Prepared

    def __init__(self, prepared: _Prepared) -> None:
        super().__init__()
        vars(self).update(training=prepared.program.training, _prepared=prepared)
        for leaf in prepared.held:
            if leaf.id in prepared.paths:
                self._hold(leaf, *prepared.paths[leaf.id].split("."))

    def _hold(self, leaf: Leaf, *path: str) -> None:
        owner: Any = self
        for name in path[:-1]:
            owner = owner._modules.get(name) or owner._modules.setdefault(name, nn.Module().train(self.training))
        if leaf.kind == "layer":
            arguments: Any = self._prepared.imports, leaf.code, leaf.type.dtype, leaf.seed
            kept = _kept_layer(*arguments)
            owner._modules[path[-1]] = _twin(_layer(*arguments) if kept is None else kept, self.training)
            return
        value = copy_of(_original(leaf.type.shape or (), leaf.seed, leaf.fill, leaf.type.dtype, leaf.layout))
        table = {"parameter": owner._parameters, "buffer": owner._buffers}.get(leaf.kind, vars(owner))
        table[path[-1]] = nn.Parameter(value) if leaf.kind == "parameter" else value

    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        names = dict(base_namespace((prepared := self._prepared).imports))
        names.update(zip([f"v{leaf.id}" for leaf in prepared.inputs], (*args, *kwargs.values())))
        for value, path in prepared.paths.items():
            names[f"v{value}"] = attrgetter(path)(self)
        for code in prepared.code:
            exec(code, names)
        return names["result"]


def direct_module(program: Program) -> nn.Module:
    return _Steps(prepared) if (prepared := _prepared(program)).is_plain else program.module()


def direct_graph(program: Program) -> fx.GraphModule:
    """The same as `program.graph()`."""
    names: dict[str, Any] = dict(base_namespace(imports(program)), net=direct_module(program))
    for line in graph_source(program, "cpu").splitlines()[1:]:
        exec(_compiled(line.strip().replace("return ", "gm = ", line.startswith("    return "))), names)
    return names["gm"]
