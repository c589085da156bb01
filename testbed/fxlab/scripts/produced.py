"""The graph that a pass gave, as source: for a reproducer that can't rebuild the pass."""

import textwrap
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_unflatten

from fxlab.oracles.state import tensors
from fxlab.scripts.script import function
from fxlab.scripts.spelling import Speller

_MAX_ELEMENTS = 100_000


def _plain_graph(gm: fx.GraphModule) -> fx.Graph:
    """A copy that builds its own output containers, and checks no input."""
    graph = fx.Graph()
    output: Any = graph.graph_copy(gm.graph, {})
    structure = getattr(getattr(gm.graph._codegen, "pytree_info", None), "out_spec", None)
    graph.output(tree_unflatten(output, structure) if structure else output)
    for node in graph.find_nodes(op="call_module"):
        if node.target == "_guards_fn":
            graph.erase_node(node)
    for node in graph.nodes:
        node.type = None
    return graph


def _tensor(value: torch.Tensor) -> str:
    if value.numel() > _MAX_ELEMENTS:
        raise ValueError("too large to be written out")
    values = f"torch.tensor({value.flatten().tolist()}, dtype={value.dtype}).view({list(value.shape)})"
    strides = value.stride() if 0 not in value.stride() else value.contiguous().stride()
    source = f"torch.empty_strided({tuple(value.shape)}, {strides}, dtype={value.dtype}, device='{value.device}')"
    source += f".copy_({values})"
    return f"torch.nn.Parameter({source}, {value.requires_grad})" if isinstance(value, torch.nn.Parameter) else source


def _module(module: torch.nn.Module, variable: str, speller: Speller) -> list[str]:
    """Lines that build it, without its tensors."""
    if isinstance(module, fx.GraphModule):
        code = _plain_graph(module).python_code("self")
        lines = [f"{name} = {speller.spell(code.globals[name])}" for name in code.globals if f"{name}(" in code.src]
        lines += [f"{name} = {speller.spell(value)}" for name, value in code.globals.items() if f"{name}." in code.src]
        body = textwrap.indent(code.src[code.src.index("def forward") :], "    ")
        lines += ["", f"class Graph(torch.nn.Module):\n{body}", f"{variable} = Graph()"]
        lines = [line for line in lines if line != "torch = torch"]
    elif type(module) is torch.nn.Module or any(module.children()):
        lines = [f"{variable} = torch.nn.Module()"]
    else:
        lines = [f"{variable} = {speller.spell(type(module))}({module.extra_repr()}).train({module.training})"]
    for name, child in module.named_children():
        if name != "_guards_fn":
            lines += [*_module(child, f"{variable}_", speller), f"{variable}.add_module({name!r}, {variable}_)"]
    return lines


def produced_source(gm: fx.GraphModule) -> str:
    """Defines `produced()`, which gives a module that does what `gm` does."""
    if not isinstance(gm, fx.GraphModule):
        raise TypeError("only a graph has source")
    speller, variables = Speller(), dict[int, str]()
    lines = ["inf, nan = torch.inf, torch.nan", *_module(gm, "root", speller)]
    for path, _, name, value in tensors(gm):
        if id(value) not in variables:
            variables[id(value)] = f"weight{len(variables)}"
            lines.append(f"{variables[id(value)]} = {_tensor(value.detach() if value.grad_fn else value)}")
        lines.append(f"setattr(root.get_submodule({path.rpartition('.')[0]!r}), {name!r}, {variables[id(value)]})")
    imports = [line for line in speller.imports if line != "import torch"]
    return function("produced()", [*imports, *speller.definitions.values(), *lines, "return root"])
